package card

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf16"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
)

// appendPython writes JSON as Python's json.dumps does with sorted keys: in
// ASCII, and with every number a float.
func appendPython(out []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		for _, unit := range utf16.Encode([]rune(string(jsonobj.Quote(v)))) {
			if unit < unicode.MaxASCII {
				out = append(out, byte(unit))
			} else {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
		return out
	case float64:
		if size := math.Abs(v); size >= 1e16 || size != 0 && size < 1e-4 {
			return strconv.AppendFloat(out, v, 'e', -1, 64)
		}
		if v == math.Trunc(v) {
			return strconv.AppendFloat(out, v, 'f', 1, 64)
		}
		return strconv.AppendFloat(out, v, 'f', -1, 64)
	case []any:
		out = append(out, '[')
		for i, element := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendPython(out, element)
		}
		return append(out, ']')
	case object:
		out = append(out, '{')
		for i, name := range slices.Sorted(maps.Keys(v)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendPython(append(appendPython(out, name), ':'), v[name])
		}
		return append(out, '}')
	}
	return fmt.Append(out, value) // true or false: nulls are gone
}
