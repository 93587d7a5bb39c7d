# Written by reactiform, which overwrites this file.
# Stack "base" of app "shop".

variable "state_has_been_moved" {
  description = "Do not set this. Resources move between this folder and another, and without their states Terraform would destroy them and make them again. `reactiform terraform apply` moves the states."
  type        = string
}

variable "base__output__key" {
  description = "Stack \"base\", output \"key\""
  type        = string
  sensitive   = true
}
