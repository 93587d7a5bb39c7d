# Written by reactiform, which overwrites this file.
# Stack "base" of app "shop".

terraform {
  required_providers {
    random = {
      source  = "registry.terraform.io/hashicorp/random"
      version = "3.9.0"
    }
  }
}

provider "random" {}

resource "random_pet" "team" {
  lifecycle {
    prevent_destroy = true
  }
}

resource "random_pet" "site__odd_a--6ac28c93d29d32c2" {
  length = 3

  lifecycle {
    prevent_destroy      = true
    replace_triggered_by = [terraform_data.random_pet__site__odd_a--6ac28c93d29d32c2__length]
  }
}

resource "terraform_data" "random_pet__site__odd_a--6ac28c93d29d32c2__length" {
  triggers_replace = jsonencode(3)
}

resource "random_pet" "mover" {}
