# Clustering and kernel PCA, trained without labels. The labels only score the clusters.
data: {source: iris, train: 90, test: 60}
feature_map: {kind: iqp, bandwidth: 0.1}
training: {loss: cluster}
sweep:
  - {name: cluster, task.kind: cluster}
  - {name: pca, task.kind: pca, training.loss: pca}
plots:
  - {x: name, y: train_score}
