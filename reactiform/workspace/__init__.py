"""`Workspace`, and what it hands out: plans, runs and deployments."""
