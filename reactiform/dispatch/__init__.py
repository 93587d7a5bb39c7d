"""Carrying plans out: the dispatcher, the calls to providers, and the journal."""
