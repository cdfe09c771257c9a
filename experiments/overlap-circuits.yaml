# The four overlap circuits (Cincio et al.) at the same QPU time on a noisy device.
data: {source: normal, train: 40, test: 0, features: 3}
feature_map: {kind: iqp, bandwidth: 0.4}
backend: {kind: aer, device: kingston}
shots: {qpu_seconds: 30}
compare: []
sweep:
  - grid: {kernel.circuit: [inversion, bell]}
  - grid: {kernel.circuit: [ancilla, swap]}
repeats: 3
plots:
  - {x: kernel.circuit, y: [rmse_raw, rmse], log: y}
  - {x: kernel.circuit, y: two_qubit_gates}
