# The question of Slattery et al., asked of noisy and mitigated kernels.
data: {source: gennorm, beta: 1, train: 150, test: 0}
feature_map: {kind: iqp, bandwidth: {gamma_max: 0.3}}
backend: {kind: aer, device: kingston}
compare: [classical_iqp, product, rbf, laplacian, polynomial]
sweep:
  data.features: [4, 5, 6, 7]
  shots.per_entry: [1000, 10000]
repeats: 2
plots:
  - {title: At 1000 shots, x: data.features, y: &figures [g_min_ideal, g_min_raw, g_min, g_noise_floor, g_identity], where: {shots.per_entry: 1000}}
  - {title: At 10000 shots, x: data.features, y: *figures, where: {shots.per_entry: 10000}}
