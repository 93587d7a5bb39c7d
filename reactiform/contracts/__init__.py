"""What the engine asks of providers, backends and locks."""
