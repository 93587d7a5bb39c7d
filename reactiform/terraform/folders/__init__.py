"""Rendering an app as Terraform folders, and having Terraform apply them."""
