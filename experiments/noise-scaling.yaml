# At what gate error does this kernel stop being useful?
data: {source: breast_cancer, train: 60, test: 40, features: 5}
feature_map: {kind: iqp, bandwidth: 0.25}
backend: {kind: aer, device: {qubits: 40, coupling: heavy_hex}}
shots: {per_entry: 2000}
sweep:
  backend.device.two_qubit_error: [0.001, 0.003, 0.01, 0.03, 0.06]
repeats: 3
plots:
  - {x: backend.device.two_qubit_error, y: [rmse_raw, rmse, bias], log: both}
  - {x: backend.device.two_qubit_error, y: [test_score_ideal, test_score_raw, test_score], log: x}
