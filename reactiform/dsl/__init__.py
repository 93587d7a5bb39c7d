"""Declarations: Futures, resources, and the tree of apps, stacks and groups."""
