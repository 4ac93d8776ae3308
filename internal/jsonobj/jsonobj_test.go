package jsonobj

import (
	"strings"
	"testing"
	"unicode"
)

func mustParse(t *testing.T, text string) Object {
	t.Helper()
	object, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	return object
}

func TestValuesKeepTheirOrderBytesAndTwins(t *testing.T) {
	t.Parallel()
	got := mustParse(t, "\r\n{ \"z\" : 1.0e+2 , \"\\u0061\":\"\\ud83d\",\"a\":{\"x\": 1,\"x\":[ ]},\"\":\"<é>\" }\n").Bytes()
	if want := `{"z":1.0e+2,"a":"\ud83d","a":{"x": 1,"x":[ ]},"":"<é>"}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	values, err := Elements([]byte(`[ 1.0, [2, 3] ,null]`))
	if got := Array(values); err != nil || string(got) != `[1.0,[2, 3],null]` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAnythingButOneWholeValueIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{``, `null`, `[]`, `{`, `{]`, `{"a"}`, `{"a":}`, `{"a":1,}`, `{"a":1`, `{1:2}`, `{} {}`, `{}x`, "\uFEFF{}"} {
		if _, err := Parse([]byte(text)); err == nil {
			t.Errorf("Parse(%q) passed", text)
		}
	}
	for _, text := range []string{``, `{}`, `[`, `[}`, `[1,]`, `[1 2]`, `[]]`} {
		if _, err := Elements([]byte(text)); err == nil {
			t.Errorf("Elements(%q) passed", text)
		}
	}
}

func TestAppendingToAValueLeavesItsSourceAlone(t *testing.T) {
	t.Parallel()
	raw := []byte(`[1,2]`)
	values, _ := Elements(raw)
	if values[0] = append(values[0], '0'); string(values[0]) != "10" || string(raw) != `[1,2]` {
		t.Errorf("got %s from %s", values[0], raw)
	}
}

// encoding/json matches names by Unicode's simple folding.
func TestFoldJoinsEveryLetterThatGoReadsAsASCII(t *testing.T) {
	t.Parallel()
	for letter := 'a'; letter <= 'z'; letter++ {
		for twin := unicode.SimpleFold(letter); twin != letter; twin = unicode.SimpleFold(twin) {
			if got := Fold("_" + string(twin)); got != string(letter) {
				t.Errorf("Fold(%U) = %q, want %q", twin, got, letter)
			}
		}
	}
	if Fold("task-id") == Fold("taskId") || Fold("é") == Fold("e") {
		t.Error("different names fold to one")
	}
}

func TestLookupsSeeEverySpellingAndNoNull(t *testing.T) {
	t.Parallel()
	object := mustParse(t, `{"taskId":null,"task_id":"\u0041","other":0,"TAſKID":2}`)
	if got := Array(object.All("taskId")); string(got) != `["\u0041",2]` {
		t.Errorf("All = %s", got)
	}
	if object.Text("taskId") != "A" || object.Text("other") != "" || object.Get("absent") != nil {
		t.Errorf("Text = %q and %q, Get = %s", object.Text("taskId"), object.Text("other"), object.Get("absent"))
	}
}

func TestWithReplacesEverySpellingInACopy(t *testing.T) {
	t.Parallel()
	const original = `{"a":1,"URL":2,"b":3,"u_rl":null}`
	object := mustParse(t, original)
	for want, got := range map[string]Object{
		`{"a":1,"url":9,"b":3}`:                   object.With("url", Value("9")),
		`{"a":1,"b":3}`:                           object.With("url", nil),
		`{"a":1,"URL":2,"b":3,"u_rl":null,"c":9}`: object.With("c", Value("9")),
		original: object,
	} {
		if string(got.Bytes()) != want {
			t.Errorf("got %s, want %s", got.Bytes(), want)
		}
	}
}

func TestQuotedTextStaysText(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", `","url":"x`, "\\\n\x00", "日本😀", "a\xffb"} {
		object := mustParse(t, string(Object{{text, Quote(text)}}.Bytes()))
		if want := strings.ToValidUTF8(text, "\uFFFD"); len(object) != 1 || object[0].Name != want || Text(object[0].Value) != want {
			t.Errorf("%q came back as %s", text, object.Bytes())
		}
	}
}
