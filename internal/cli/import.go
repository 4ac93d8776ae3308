package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/caddya2a/caddy-a2a/internal/admin"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [<file>]",
		Short: "Adds ownership records to the running gateway",
		Long:  "Adds the records of an export, from a file or from standard input, to the\nrunning gateway. If any line is wrong, nothing is imported.",
		Args:  cobra.MaximumNArgs(1),
	}
	running := serverFlags(cmd)
	overwrite := cmd.Flags().Bool("overwrite", false, "Replace the owner of an id that has another")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		input := cmd.InOrStdin()
		if len(args) == 1 && args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			input = file
		}
		// The input may be a pipe, and is needed twice.
		checked, err := os.CreateTemp("", "caddy-a2a-import-")
		if err != nil {
			return err
		}
		defer os.Remove(checked.Name())
		defer checked.Close()
		if err := copyOwners(checked, input); err != nil {
			return fmt.Errorf("nothing was imported: %w", err)
		}
		total, err := running.importOwners(checked, *overwrite)
		printf(cmd.OutOrStdout(), "%d added, %d replaced, %d unchanged, %d expired, %d in conflict\n", total.Added, total.Replaced, total.Unchanged, total.Expired, total.Conflicts)
		switch {
		case err != nil:
			return fmt.Errorf("the import stopped, and can safely be run again: %w", err)
		case total.Conflicts > 0:
			first := total.Conflicting[0]
			return fmt.Errorf("%d ids have another owner and keep it, such as the %s %q of %s: --overwrite replaces them", total.Conflicts, first.Kind, first.ID, first.Scope)
		}
		return nil
	}
	return cmd
}

// copyOwners checks every line, and leaves the file ready to be read.
func copyOwners(to *os.File, from io.Reader) error {
	buffered := bufio.NewWriter(to)
	encoder := json.NewEncoder(buffered)
	if err := errors.Join(admin.ReadOwners(from, func(owner admin.Owner) error { return encoder.Encode(owner) }), buffered.Flush()); err != nil {
		return err
	}
	_, err := to.Seek(0, io.SeekStart)
	return err
}

func (s *server) importOwners(from io.Reader, overwrite bool) (total admin.ImportResult, err error) {
	for lines, more := bufio.NewScanner(from), true; more; {
		var batch bytes.Buffer
		for range admin.MaxImportLines {
			if more = lines.Scan(); !more {
				break
			}
			batch.WriteString(lines.Text() + "\n")
		}
		if lines.Err() != nil {
			return total, lines.Err()
		}
		var result admin.ImportResult
		if _, err := s.call(http.MethodPost, fmt.Sprint(admin.OwnersPath, "?overwrite=", overwrite), &batch, &result); err != nil {
			return total, err
		}
		total.Added, total.Replaced, total.Unchanged = total.Added+result.Added, total.Replaced+result.Replaced, total.Unchanged+result.Unchanged
		total.Expired, total.Conflicts = total.Expired+result.Expired, total.Conflicts+result.Conflicts
		if total.Conflicting == nil {
			total.Conflicting = result.Conflicting
		}
	}
	return total, nil
}
