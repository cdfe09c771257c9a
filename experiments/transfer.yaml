# A frozen embedding under a kernel method and a variational head. First: qhw run pretraining.yaml --out pretrained
data: {source: breast_cancer, train: 16, test: 200}
feature_map: {kind: pretrained, source: pretrained}
sweep:
  task.kind: [svc, variational]
repeats: 3
plots:
  - {x: task.kind, y: [test_score_untrained, test_score]}
