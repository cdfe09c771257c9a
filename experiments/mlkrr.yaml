# Metric learning for kernel ridge regression (Fabregat et al.), with a Gaussian and a quantum kernel.
data: {source: diabetes, train: 200, test: 100, features: 6}
feature_map: {kind: gaussian, bandwidth: 0.3}
task: {kind: ridge}
training: {loss: ridge, ridge: 1, parameters: [matrix], dimensions: 3, steps: 15}
sweep:
  - {name: gaussian}
  - {name: quantum, feature_map.kind: iqp}
  - {name: quantum by the svr loss, feature_map.kind: iqp, task.kind: svr, training.loss: svr}
plots:
  - {x: name, y: [test_score_untrained, test_score, test_score_rbf]}
