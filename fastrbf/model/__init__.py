"""The fitted model of a regressor or a classifier, and its error bars."""
