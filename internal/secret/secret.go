// Package secret reads configured secrets, so that they stay out of the config,
// the log and error messages.
package secret

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"
)

// Template is text in which {env.NAME} and {file.PATH} stand for secrets. Other
// braces are text.
type Template string

var placeholder = regexp.MustCompile(`\{(env|file)\.[^{}]+\}`)

// Resolve returns the value. Files are read each time, so a rotated one takes
// effect without a reload. The error holds no part of the value.
func (t Template) Resolve() (string, error) {
	var errs []error
	value := placeholder.ReplaceAllStringFunc(string(t), func(match string) string {
		source, name, _ := strings.Cut(match[1:len(match)-1], ".")
		text := os.Getenv(name)
		if source == "file" {
			content, err := os.ReadFile(name)
			if text = string(content); err != nil {
				errs = append(errs, err)
				return ""
			}
		}
		if text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")); text == "" {
			errs = append(errs, fmt.Errorf("%s is unset or empty", match))
		}
		return text
	})
	if strings.ContainsFunc(value, unicode.IsControl) {
		errs = append(errs, errors.New("the value holds a line break or another control character; a file must be one line of UTF-8"))
	}
	if len(errs) > 0 {
		return "", errors.Join(errs...)
	}
	return value, nil
}
