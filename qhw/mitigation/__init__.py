"""From stored counts to kernels. Nothing here sees the ideal kernel."""
