"""What is recorded about an app, and how it is written down. Nothing here does I/O."""
