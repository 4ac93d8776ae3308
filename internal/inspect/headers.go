package inspect

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// steersTransport reports whether a header is about the connection, the framing
// or a proxy, and not about the card.
func steersTransport(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-") // CGI reads the two alike
	return strings.HasPrefix(name, "proxy-") || strings.HasPrefix(name, "x-forwarded-") || slices.Contains([]string{
		"host", "content-length", "transfer-encoding", "trailer", "expect", "connection", "keep-alive", "te", "upgrade",
		"http2-settings", "proxy", "forwarded", "via", "x-real-ip", "accept-encoding", "content-encoding",
	}, name)
}

func parseHeaders(headers map[string]string) (http.Header, error) {
	refuse := func(format string, args ...any) (http.Header, error) {
		return nil, &FieldError{"headers", fmt.Sprintf(format, args...)}
	}
	if len(headers) > maxHeaders {
		return refuse("must be at most %d", maxHeaders)
	}
	header, size := http.Header{}, 0
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := headers[name]
		switch size += len(name) + len(value); {
		case size > maxHeaderBytes:
			return refuse("must be at most 8 KiB together")
		case !httpguts.ValidHeaderFieldName(name):
			return refuse("must have valid names") // a whole header line may have been given as one
		case steersTransport(name):
			return refuse("must not set %s", name)
		case strings.ContainsFunc(value, unicode.IsControl):
			return refuse("must have no control character, and %s has one", name)
		case header.Values(name) != nil:
			return refuse("must not set %s twice", name)
		}
		header.Set(name, value)
	}
	return header, nil
}

// plainHeader is narrower than HTTP's names, which may hold ` and #.
var plainHeader = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// isConfigurableHeader reports whether a name is safe to write in a config, and
// is not one that the gateway sets itself.
func isConfigurableHeader(name string) bool {
	folded := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
	return plainHeader.MatchString(name) && !steersTransport(folded) && folded != "range" && !slices.ContainsFunc(
		[]string{"x-a2a-", "a2a-", "content-", "grpc-", "if-", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"},
		func(prefix string) bool { return strings.HasPrefix(folded, prefix) })
}
