//go:build unix

package handlers

import (
	"os"
	"testing"
)

// A crash must leave no caller's reply on the disk.
func TestHeldReplyIsInAFileWithoutAName(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	g := &Gateway{Config: Config{MaxBuffered: 4 * spoolMemory}, quotas: quotasOf(t.Name())}
	s := spool{memory: g.newAllowance("owner")}
	defer s.close()
	if err := s.write(make([]byte, spoolMemory+1)); err != nil || s.file == nil {
		t.Fatalf("the reply is in no file: %v", err)
	}
	if names, err := os.ReadDir(dir); err != nil || len(names) > 0 {
		t.Errorf("the directory has %v: %v", names, err)
	}
}
