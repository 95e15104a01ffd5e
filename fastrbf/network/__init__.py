"""Radial networks: their candidate nodes, and a weighted sum of those as a function."""
