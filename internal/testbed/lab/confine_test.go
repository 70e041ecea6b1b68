//go:build linux

package lab

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The filter is interpreted, since trying it on the kernel would act on this machine if it were wrong.
func TestSystemCallFilter(t *testing.T) {
	machine, err := bpf.NewVM(systemCallFilter())
	if err != nil {
		t.Fatal(err)
	}
	const denied = unix.SECCOMP_RET_ERRNO | int(unix.EPERM)
	for call, want := range map[uint32]int{
		unix.SYS_SWAPON: denied, unix.SYS_SWAPOFF: denied, unix.SYS_KEXEC_FILE_LOAD: denied,
		unix.SYS_MOUNT: unix.SECCOMP_RET_ALLOW, unix.SYS_READ: unix.SECCOMP_RET_ALLOW,
	} {
		input := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, call), unix.AUDIT_ARCH_X86_64)
		if got, err := machine.Run(input); err != nil || got != want {
			t.Errorf("system call %d: got %#x, %v, want %#x", call, got, err, want)
		}
	}
}
