"""An app as Terraform folders."""
