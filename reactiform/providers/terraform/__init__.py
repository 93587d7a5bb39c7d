"""Terraform and OpenTofu providers, driven over their plugin protocol."""

from reactiform.providers.terraform.provider import TerraformProvider

__all__ = ["TerraformProvider"]
