# Quantum metric learning (Lloyd et al.): both distances, each with its own classifier.
data: {source: iris, classes: [versicolor, virginica], train: 60, test: 40, features: 2}
feature_map: {kind: qaoa, reps: 4, bandwidth: 0.5}
training: {loss: hilbert_schmidt}
sweep:
  - {name: fidelity, task.kind: fidelity}
  - {name: helstrom, task.kind: helstrom, training.loss: trace_distance}
plots:
  - {x: name, y: [test_score_untrained, test_score]}
