"""Real, symmetric, positive-definite Toeplitz systems."""
