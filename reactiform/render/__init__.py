"""Showing plans and drift to people."""
