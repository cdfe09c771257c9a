# Weighted alignment of a covariant kernel on cosets (Glick et al.), trained on a noisy device by SPSA.
data: {source: cosets, train: 20, test: 20, features: 14}
feature_map: {kind: covariant, edges: device, theta: 0.1}
backend: {kind: aer, device: kingston}
training: {loss: svc}
shots: {qpu_seconds: 60}      # training included
