# Mitigated against ideal: each setting is applied to the same counts.
data: {source: breast_cancer, train: 80, test: 40, features: 6}
feature_map: {kind: iqp, bandwidth: 0.2}
backend: {kind: aer, device: fez, noise: {coherent: 0.04}}
shots: {per_entry: 500}
sweep:
  mitigation.psd: [shrink, clip, nearest, flip, shift, none]
  mitigation.rescale: [survival, none]
repeats: 3
