# One training problem under every optimiser, in simulation and on a noisy device.
data: {source: cosets, train: 20, test: 20, features: 8}
feature_map: {kind: covariant, theta: 0.3}
training: {loss: svc}
shots: {per_entry: 500}
sweep:
  - {name: lbfgs}
  - {name: adam, training.optimizer: adam, training.batch: 10}
  - {name: simulated then measured, training.simulate: true, backend.kind: aer}
  - {name: spsa, backend.kind: aer}
  - {name: shift, backend.kind: aer, training.optimizer: shift, training.steps: 8}
plots:
  - {x: name, y: training_loss}
  - {x: name, y: qpu_seconds}
