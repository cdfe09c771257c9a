# Slattery et al., Figure 4: the least g for other exponents and other data.
data: {source: gennorm, beta: 1, train: 500, test: 0}
feature_map: {kind: iqp, bandwidth: {gamma_max: 0.3}}
compare: [classical_iqp]
analysis: {ridge: 0, classical_iqp_reps: 2}
sweep:
  - {name: a, grid: {seed: &seeds [10, 1200, 33], data.features: &qubits [6, 8, 10, 12, 14], feature_map.alpha: [0.5, 1, 2]}}
  - {name: b, grid: {seed: *seeds, data.features: *qubits, data.beta: [2, 1, 0.1]}}
  - name: c
    data.beta: 2
    feature_map.bandwidth.gamma_max: 0.1
    grid: &correlated {seed: *seeds, data.features: *qubits, data.correlation: [0, 0.33, 0.66, 0.9, 0.95]}
  - {name: d, data.beta: 2, feature_map.bandwidth.gamma_max: 0.4, grid: *correlated}
plots:
  - {title: (a) By alpha, x: data.features, y: [g_min, sqrt_n], by: feature_map.alpha, where: {name: a}, log: y}
  - {title: (b) By beta, x: data.features, y: [g_min, sqrt_n], by: data.beta, where: {name: b}, log: y}
  - {title: "(c) Correlated, gamma_max 0.1", x: data.features, y: [g_min, sqrt_n], by: data.correlation, where: {name: c}, log: y}
  - {title: "(d) Correlated, gamma_max 0.4", x: data.features, y: [g_min, sqrt_n], by: data.correlation, where: {name: d}, log: y}
