# Error against shots, split into shot noise and the bias that remains at infinite shots.
data: {source: normal, train: 100, test: 0, features: 6}
feature_map: {kind: iqp, bandwidth: 0.2}
backend: {kind: aer, device: kingston}
sweep:
  shots.per_entry: [100, 300, 1000, 3000, 10000, 30000]
  shots.seed: [1, 2, 3]
plots:
  - {x: qpu_seconds, y: [rmse_raw, rmse], log: both}
  - {x: shots.per_entry, y: [stderr, bias, rmse], log: both}
