# Written by reactiform, which overwrites this file.
# Stack "base" of app "shop".

# Terragrunt runs Terraform in a copy of this folder. The state stays here.
remote_state {
  backend = "local"
  generate = {
    path      = "backend.tf"
    if_exists = "overwrite_terragrunt"
  }
  config = {
    path = "${get_terragrunt_dir()}/terraform.tfstate"
  }
}

terraform {
  source            = "."
  exclude_from_copy = ["terraform.tfstate*"]
}
