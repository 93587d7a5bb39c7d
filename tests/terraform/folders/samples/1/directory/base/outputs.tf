# Written by reactiform, which overwrites this file.
# Stack "base" of app "shop".

output "team" {
  value = random_pet.team.id
}

output "key" {
  value     = var.base__output__key
  sensitive = true
}

# What other folders read.

output "random_pet__team__id" {
  value = random_pet.team.id
}
