"""Terraform and OpenTofu providers, driven over their plugin protocol."""

from reactiform.providers.terraform.plugins import PluginError, show_downloads
from reactiform.providers.terraform.provider import TerraformProvider

__all__ = ["PluginError", "TerraformProvider", "show_downloads"]
