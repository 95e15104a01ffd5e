"""Compiling, caching, threads and the limits of the machine. Nothing here knows of RBFs."""
