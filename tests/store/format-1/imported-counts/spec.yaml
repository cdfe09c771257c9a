name: counts
seed: 0
mitigation: {readout: auto, rescale: survival, psd: shrink, tolerance: auto}
compare: [classical_iqp, product, rbf]
task: {kind: svc, C: null, epsilon: null, ridge: null, intercept: true, clusters: null, components: 2, layers: 
    3, shots: 2000}
analysis: {ridge: 0.01, classical_iqp_reps: 1, authors: false, bootstrap: null}
