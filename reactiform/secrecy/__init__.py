"""Everything about secrets: which values are secret, how they are masked, and whether they may be stored."""
