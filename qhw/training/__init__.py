"""Training a kernel: losses, gradients and optimisers. Nothing here knows what a backend is."""
