name: null
seed: 0
data:
  source: iris
  label: null
  columns: null
  drop: []
  header: null
  sheet: null
  classes: [versicolor, virginica]
  train: 10
  test: 4
  shuffle: true
  features: 2
  scale: standard
  beta: 1.0
  correlation: 0.0
  form: state
  path: null
feature_map: {kind: iqp, bandwidth: 0.3, alpha: 2.0, reps: 2}
kernel: {kind: fidelity, circuit: inversion, gamma: 1.0, outer: none, offset: 0.0, degree: 3, sigma: 1.0}
backend:
  kind: aer
  device: {qubits: 5, coupling: line, two_qubit_error: 0.003, one_qubit_error: 0.0003, readout_error: 0.01, 
      t1_us: 200.0, t2_us: 150.0}
  layout: auto
  pack: 2
  twirling: true
  decoupling: true
  noise: {gates: 1.0, relaxation: 1.0, readout: 1.0, coherent: 0.0, zz_khz: 0.0, drift: 0.0, model: null}
  engine: auto
  account: null
  instance: null
  mode: auto
shots: {per_entry: 100, total: null, qpu_seconds: null, target_error: null, exact: false, landmarks: null, 
    pilot: null, seed: null, max_qpu_seconds: 600.0, price_per_minute: null}
mitigation: {readout: auto, rescale: survival, psd: shrink, tolerance: 1}
compare: [rbf]
task: {kind: svc, C: null, epsilon: null, ridge: null, intercept: true, clusters: null, components: 2, layers: 
    3, shots: 2000}
analysis: {ridge: 0.01, classical_iqp_reps: 1, authors: false, bootstrap: 4}
training: null
sweep: null
repeats: 1
plots: []
