"""Bringing in the state of Terraform or terraforge, and handing an app's state to Terraform."""
