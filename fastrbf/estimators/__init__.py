"""The scikit-learn estimators. No other part of the package imports scikit-learn."""
