"""Terraform and OpenTofu providers, driven over their plugin protocol."""
