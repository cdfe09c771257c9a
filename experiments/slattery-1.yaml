# Slattery et al., Figure 1: PLAsTiCC. The data are downloaded once, unless data.path names a copy.
data: {source: plasticc, train: 700, test: 175, scale: none}
feature_map: {kind: iqp, bandwidth: [0.01, 0.0181, 0.0326, 0.0507, 0.0723, 0.103, 0.1468, 0.2092, 0.3, 0.45, 0.7]}
compare: [classical_iqp]
analysis: {ridge: 0, classical_iqp_reps: 2}
sweep: {data.features: [4, 6, 8, 10, 12, 14]}
repeats: 4
plots:
  - {title: (a) Test score, x: data.features, y: [test_score, test_score_classical_iqp]}
  - {title: (b) Bandwidth, x: data.features, y: [bandwidth, bandwidth_classical_iqp], log: y}
  - {title: (c) gamma_max, x: data.features, y: [gamma_max, gamma_max_classical_iqp]}
  - {title: (d) Geometric difference, x: data.features, y: [g_tuned_classical_iqp, g_min, sqrt_n], log: y}
