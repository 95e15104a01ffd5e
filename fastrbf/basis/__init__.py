"""Distances, radial functions and their fused sums."""
