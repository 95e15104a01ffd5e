"""Positive-definite Toeplitz systems, real and symmetric or complex and Hermitian."""
