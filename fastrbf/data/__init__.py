"""Training rows: where they lie, and the sample of them that a fit holds."""
