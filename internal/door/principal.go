package door

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// maxPrincipal is the length of the longest principal's text.
const maxPrincipal = 4096

// Principal joins values into text that no other tuple gives, and that is safe
// in a header. It is stored, so it must not change.
func Principal(values ...string) string {
	var out strings.Builder
	for n, value := range values {
		if n > 0 {
			out.WriteByte('|')
		}
		for i := range len(value) {
			c := value[i]
			trimmable := c == ' ' && (i == 0 || i == len(value)-1)
			if c < ' ' || c > '~' || c == '%' || c == '|' || c == '(' && i == 0 || trimmable {
				fmt.Fprintf(&out, "%%%02X", c)
			} else {
				out.WriteByte(c)
			}
		}
	}
	return out.String()
}

// CheckPrincipalText refuses typed text that no caller could have as a principal.
func CheckPrincipalText(text string) error {
	if len(text) > maxPrincipal {
		return fmt.Errorf("it is longer than %d bytes", maxPrincipal)
	}
	values := strings.Split(text, "|")
	if slices.Contains(values, "") {
		return errors.New("it must be the text of X-A2A-Principal: values that are not empty, joined by |")
	}
	for i, value := range values {
		if plain, err := url.PathUnescape(value); err == nil {
			values[i] = plain
		}
	}
	if canonical := Principal(values...); canonical != text && text != Anonymous {
		return fmt.Errorf("it must be spelt as in X-A2A-Principal, which is %q", canonical)
	}
	return nil
}
