# Slattery et al., Figure 5: the Heisenberg map against the product kernel.
data: {source: gennorm, beta: 1, train: 500, test: 0}
feature_map: {kind: heisenberg, bandwidth: {gamma_max: 0.3}}
compare: [product]
analysis: {ridge: 0}
sweep:
  seed: [10, 1200, 33, 4, 210]
  data.features: [6, 8, 10, 12, 14]
  feature_map.bond: [authors, textbook]
plots:
  - {title: Least g, x: data.features, y: [g_min, sqrt_n], by: feature_map.bond, log: y}
