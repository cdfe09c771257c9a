# Noise, shots and mitigation together: 180 points, of which only five are simulated.
data: {source: breast_cancer, train: 70, test: 30, features: 6}
feature_map: {kind: iqp, bandwidth: 0.2}
backend: {kind: aer, device: kingston}
sweep:
  backend.noise.gates: [0.25, 0.5, 1, 2, 4]
  shots.per_entry: [250, 1000, 4000, 16000]
  mitigation:
    - {readout: auto, rescale: survival, psd: shrink}
    - {readout: auto, rescale: none, psd: clip}
    - {readout: none, rescale: none, psd: none}
  shots.seed: [1, 2, 3]
