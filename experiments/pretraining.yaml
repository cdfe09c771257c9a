# An embedding for transfer.yaml: ten principal components go into three qubits by a learned linear map.
data: {source: breast_cancer, train: 150, test: 0, features: 10}
feature_map: {kind: qaoa, bandwidth: 0.3}
training: {loss: svc, parameters: [weights, matrix], dimensions: 3, steps: 25}
