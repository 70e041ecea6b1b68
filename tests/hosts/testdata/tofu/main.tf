# Makes hosts in a lab through a small HTTP API that the test serves. It needs no provider.

variable "cluster_name" { type = string }

variable "node_groups" {
  type = map(object({ min = number, image = string }))
}

variable "api" { type = string }
variable "addresses" { type = map(string) }

variable "token" {
  type      = string
  sensitive = true
}

locals {
  machines = merge([for name, group in var.node_groups : {
    for i in range(1, group.min + 1) : "${var.cluster_name}-${name}-${i}" => { group = name, image = group.image }
  }]...)
}

resource "terraform_data" "machine" {
  for_each         = local.machines
  triggers_replace = each.value.image
  input            = { url = "${var.api}/${each.key}", token = var.token }

  provisioner "local-exec" {
    command     = "echo \"Authorization: $TOKEN\" | curl -fsS -H @- -X PUT \"$URL\""
    environment = { URL = self.input.url, TOKEN = self.input.token }
  }
  provisioner "local-exec" {
    when        = destroy
    command     = "echo \"Authorization: $TOKEN\" | curl -fsS -H @- -X DELETE \"$URL\""
    environment = { URL = self.input.url, TOKEN = self.input.token }
  }
}

output "hosts" {
  value = { for name, machine in local.machines : name => {
    group   = machine.group
    id      = terraform_data.machine[name].id
    address = var.addresses[name]
  } }
}
