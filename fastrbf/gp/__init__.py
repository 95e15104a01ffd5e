"""The Gaussian process that teaches the default fit: its tuning, transforms and posterior."""
