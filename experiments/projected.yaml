# The projected kernel: three circuits a point, instead of one a pair.
data: {source: breast_cancer, train: 100, test: 50, features: 6}
feature_map: {kind: iqp, bandwidth: 0.3}
kernel: {kind: projected, gamma: 0.5}
backend: {kind: aer, device: kingston}
