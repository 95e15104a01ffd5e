"""Sums of many radial nodes at many points, by a fast multipole method in 1 to 3 dimensions."""
