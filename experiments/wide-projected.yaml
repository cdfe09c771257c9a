# A projected kernel on 60 qubits, each simulated within its light cone.
data: {source: hidden_manifold, train: 200, test: 100, features: 60}
feature_map: {kind: zz, entanglement: linear}
kernel: {kind: projected}
backend: {kind: aer, device: kingston}
