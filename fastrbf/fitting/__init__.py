"""The fit of a regressor or a classifier. `pipeline.py` shows all of its stages in order."""
