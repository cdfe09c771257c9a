# Device against device, at the same QPU time.
data: {source: breast_cancer, train: 60, test: 30, features: 5}
feature_map: {kind: iqp, bandwidth: 0.25}
backend: {kind: aer}
shots: {qpu_seconds: 60}
sweep:
  backend.device: [kingston, pittsburgh, fez, torino, sherbrooke, miami]
repeats: 3
