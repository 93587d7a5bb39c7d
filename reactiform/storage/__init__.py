"""What backends are used for: the snapshot and its history, the journal, leases and recovery files."""
