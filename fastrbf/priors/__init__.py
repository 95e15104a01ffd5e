"""Prior knowledge, which turns plain nodes into constrained ones."""
