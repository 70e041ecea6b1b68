package node

func (m *machine) nvidiaPackages() []string {
	switch nvidia := m.node.NVIDIA; {
	case nvidia == nil:
		return nil
	case nvidia.DriverPackage == "":
		return []string{"nvidia-container-toolkit"}
	default:
		return []string{"nvidia-container-toolkit", nvidia.DriverPackage}
	}
}

// nvidiaRuntime is the default runtime, as NVIDIA's device plugin expects. Without a GPU to add, it runs runc.
func (m *machine) nvidiaRuntime() table {
	if m.node.NVIDIA == nil {
		return nil
	}
	return table{"default_runtime_name": "nvidia", "runtimes": table{"nvidia": runcLike(table{"BinaryName": "/usr/bin/nvidia-container-runtime"})}}
}
