"""A fit, as a row of stages from values to values. `stages.py` has the row."""
