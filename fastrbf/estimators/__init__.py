"""The adapters to scikit-learn: they check, call `fitting`, and publish attributes."""
