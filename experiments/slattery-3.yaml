# Slattery et al., Figure 3: IQP on Laplace data, with the authors' five seeds.
data: {source: gennorm, beta: 1, train: 500, test: 0}
feature_map: {kind: iqp}
compare: [classical_iqp]
analysis: {ridge: 0, classical_iqp_reps: 2}
sweep:
  - name: fixed
    compare: []
    grid:
      seed: [10, 1200, 33, 4, 210]
      data.features: &qubits [4, 6, 8, 10, 12, 14, 16, 18]
      feature_map.bandwidth: [0.1, 0.316228, 3.16228]
  - name: tuned
    grid:
      seed: [10, 1200, 33, 4, 210]
      data.features: *qubits
      feature_map.bandwidth.gamma_max: [0.3, 0.5]
  - name: points
    feature_map.bandwidth.gamma_max: 0.3
    grid:
      seed: [10, 1200, 33, 4, 210]
      data.features: [12]
      data.train: [20, 50, 100, 250, 500]
plots:
  - {title: (a) gamma_max, x: data.features, y: gamma_max, by: feature_map.bandwidth, where: {name: fixed}, log: y}
  - {title: (b) Bandwidth for a target, x: data.features, y: bandwidth, by: feature_map.bandwidth.gamma_max, where: {name: tuned}, log: y}
  - {title: (c) Least g, x: data.features, y: [g_min, sqrt_n], by: feature_map.bandwidth.gamma_max, where: {name: tuned}, log: y}
  - {title: (d) At 12 qubits, x: data.train, y: [g_min, g_identity, sqrt_n], where: {name: points}}
