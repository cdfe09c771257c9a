# A bandwidth for each feature, by kernel-target alignment. The report ranks the features that it kept.
data: {source: wine, train: 90, test: 60}
feature_map: {kind: product, bandwidth: 0.05}
training: {loss: alignment, parameters: [bandwidths]}
