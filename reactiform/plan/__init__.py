"""Deciding what to do and in which order. Nothing here does I/O: `dispatch` passes in what providers say."""
