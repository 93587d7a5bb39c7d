"""Terraform and OpenTofu providers, driven over their plugin protocol."""

from reactiform.providers.terraform.bindings import Bindings
from reactiform.providers.terraform.plugins import PluginError, show_downloads
from reactiform.providers.terraform.provider import TerraformProvider
from reactiform.values.promises import publish as _publish

__all__ = ["Bindings", "PluginError", "TerraformProvider", "show_downloads"]

_publish(__name__)
