"""An app as Terraform folders: rendering them, and having Terraform apply them."""

from reactiform.terraform.rendering import Rendering, render
from reactiform.terraform.review import FolderChange, FolderPlan
from reactiform.terraform.running import apply, destroy, history, plan

__all__ = ["FolderChange", "FolderPlan", "Rendering", "apply", "destroy", "history", "plan", "render"]
