# Slattery et al., Figure 2: Fashion-MNIST, T-shirts against dresses. The data are downloaded once.
data: {source: fashion_mnist, train: 700, test: 500, scale: none}
feature_map: {kind: iqp, bandwidth: [0.01, 0.0181, 0.0326, 0.0507, 0.0723, 0.103, 0.1468, 0.2092]}
compare: [classical_iqp]
analysis: {ridge: 0, classical_iqp_reps: 2}
sweep:
  - {name: qubits, grid: {data.features: [4, 6, 8, 10, 12, 14]}}
  - {name: points, feature_map.bandwidth: 0.0507, grid: {data.features: [16], data.train: [20, 50, 100, 300, 700]}}
repeats: 4
plots:
  - {title: (a) Test score, x: data.features, y: [test_score, test_score_classical_iqp], where: {name: qubits}}
  - {title: (b) Geometric difference, x: data.features, y: [g_tuned_classical_iqp, g_min, sqrt_n], where: {name: qubits}, log: y}
  - {title: (c) At 16 qubits, x: data.train, y: [g_min, sqrt_n], where: {name: points}}
