"""Saved models. `docs/saving.md` describes the format."""
