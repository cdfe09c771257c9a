"""IBM QPUs, through the Sampler of qiskit-ibm-runtime."""
