"""Forward selection by regularised orthogonal least squares."""
