# A study that fits the free allowance of IBM's Open plan. It asks before it spends.
seed: 7
data: {source: breast_cancer, train: 60, test: 30, features: 4}
feature_map: {kind: iqp, bandwidth: 0.25}
backend: {kind: ibm}          # the device with the least forecast error, unless one is named: device: kingston
shots: {qpu_seconds: 60, max_qpu_seconds: 120}
