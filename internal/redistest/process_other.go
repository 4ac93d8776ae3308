//go:build !linux

package redistest

import (
	"os"
	"syscall"
	"testing"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func freeze(t testing.TB, _ *os.Process) (resume func()) {
	t.Skip("freezing a server needs Linux")
	return nil
}
