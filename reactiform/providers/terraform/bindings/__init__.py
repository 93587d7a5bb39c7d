"""Classes for a plugin's types: defined at run time, or written out as a typed package."""

from reactiform.providers.terraform.bindings.runtime import Bindings, runtime_bindings

__all__ = ["Bindings", "runtime_bindings"]
