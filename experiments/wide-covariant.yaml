# A covariant kernel on 100 qubits. Hardly a shot reads all zeros, so shots with a few flipped bits count as hits.
data: {source: cosets, train: 30, test: 0, features: 200}
feature_map: {kind: covariant, edges: line, theta: 1.5708}
backend: {kind: aer, device: kingston}
shots: 1000
