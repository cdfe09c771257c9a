# The scaling studies of Slattery et al., carried to 100 qubits by quadrature.
data: {source: gennorm, beta: 1, train: 100, test: 0}
feature_map: {kind: iqp, bandwidth: {gamma_max: 0.5}}
compare: [classical_iqp, product, rbf]
analysis: {ridge: 0, classical_iqp_reps: 2}
sweep:
  - name: fixed
    compare: []
    grid:
      seed: &seeds [10, 1200, 33]
      data.features: &qubits [8, 16, 32, 64, 100]
      feature_map.bandwidth: [0.04, 0.08]
  - name: tuned
    grid:
      seed: *seeds
      data.features: *qubits
plots:
  - {title: gamma_max at a fixed bandwidth, x: data.features, y: gamma_max, by: feature_map.bandwidth, where: {name: fixed}}
  - {title: Bandwidth for a gamma_max of 0.5, x: data.features, y: bandwidth, where: {name: tuned}, log: both}
  - {title: Least g at that bandwidth, x: data.features, y: [g_min_classical_iqp, g_min_product, g_min_rbf, g_identity], where: {name: tuned}, log: x}
