# Four maps against four classical baselines, on the three families of Bowles et al., with five outer folds.
data: {source: linearly_separable, train: 200, features: 4}
feature_map: {kind: iqp, bandwidth: [0.1, 0.3, 0.8]}
compare: [rbf, linear, forest, boosting]
folds: 5
sweep:
  data.source: [linearly_separable, hidden_manifold, two_curves]
  data.features: [2, 4, 6, 8]
  feature_map.kind: [iqp, zz, heisenberg, reuploading]
