"""Nodes, and the prior knowledge that turns plain nodes into constrained ones."""
