"""Exact interpolation, on grids and on scattered points."""
