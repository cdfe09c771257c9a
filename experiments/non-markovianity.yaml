# Outer functions under SVR and ridge, on the non-Markovianity of two channels (Tancara et al.).
data: {source: amplitude_damping}
feature_map: {kind: damping}
backend: {kind: aer, device: kingston}
shots: {per_entry: 8192}
task: {C: 10, epsilon: 0.01, ridge: 0.001, intercept: false}
compare: [rbf]
analysis: {bootstrap: 0}
sweep:
  - name: amplitude
    grid: &models
      task.kind: [svr, ridge]
      kernel: [{outer: linear}, {outer: polynomial, offset: 0.1}, {outer: exponential, sigma: 3}]
  - {name: phase, data.source: phase_damping, feature_map.channel: phase, grid: *models}
plots:
  - {title: Amplitude damping, x: kernel, y: [test_score_ideal, test_score], by: task.kind, where: {name: amplitude}}
  - {title: Phase damping, x: kernel, y: [test_score_ideal, test_score], by: task.kind, where: {name: phase}}
