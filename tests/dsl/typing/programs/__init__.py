"""Programs for type checkers to read. They are never run."""
