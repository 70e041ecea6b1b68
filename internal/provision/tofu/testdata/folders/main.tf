# Each machine is a folder in var.dir.

variable "cluster_name" { type = string }
variable "dir" { type = string }

variable "node_groups" {
  type = map(object({ min = number, image = string }))
}

variable "ssh_ports" {
  type    = map(number)
  default = {}
}

# A script that runs once the machines are made, and again whenever it changes.
variable "script" { default = "true" }
variable "token" { default = "" }

locals {
  machines = merge([for name, group in var.node_groups : {
    for i in range(1, group.min + 1) : "${name}-${i}" => {
      group   = name
      image   = group.image
      address = "192.0.2.${length(name)}${i}"
    }
  }]...)
}

resource "terraform_data" "machine" {
  for_each         = local.machines
  input            = "${var.dir}/${each.key}"
  triggers_replace = each.value.image

  provisioner "local-exec" {
    command     = "mkdir \"$MACHINE\""
    environment = { MACHINE = self.input }
  }
  provisioner "local-exec" {
    when        = destroy
    command     = "rmdir \"$MACHINE\""
    environment = { MACHINE = self.input }
  }
}

resource "terraform_data" "script" {
  depends_on       = [terraform_data.machine]
  triggers_replace = var.script

  provisioner "local-exec" {
    command     = var.script
    environment = { TOKEN = var.token, NAME = var.cluster_name }
  }
}

output "hosts" {
  value = { for name, machine in local.machines : name => {
    group       = machine.group
    id          = terraform_data.machine[name].id
    address     = machine.address
    ssh_address = contains(keys(var.ssh_ports), name) ? "127.0.0.1" : null
    port        = lookup(var.ssh_ports, name, null)
  } }
}
