"""Writing the Python program that declares what another tool's state holds."""
