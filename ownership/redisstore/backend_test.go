package redisstore

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddya2a/caddy-a2a/internal/redistest"
)

func TestCaddyfile(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"redis redis://db": `{"url":"redis://db"}`,
		"redis {env.URL} {\npassword {file.p}\nkey_prefix x:\ntimeout 1s\ntls_ca a\ntls_cert c\ntls_key k\n}": `{"url":"{env.URL}","password":"{file.p}","key_prefix":"x:","timeout":1000000000,"tls_ca":"a","tls_cert":"c","tls_key":"k"}`,
		"redis":                    "",
		"redis redis://db hunter2": "",
		"redis redis://db {\npassword two hunter2\n}": "",
		"redis redis://db {\npasword hunter2\n}":      "",
		"redis redis://db {\ntimeout soon\n}":         "",
	} {
		var b Backend
		err := b.UnmarshalCaddyfile(caddyfile.NewTestDispenser(text))
		got, _ := json.Marshal(b)
		if (err != nil) != (want == "") || err == nil && string(got) != want || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %s, error %v; want %q", text, got, err, want)
		}
	}
}

func TestMistakesAreNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		Backend
		want string
	}{
		{Backend{}, "must be like"},
		{Backend{URL: "db:6379"}, "must be like"},
		{Backend{URL: "redis://:hunter2%@db"}, "must be like"},
		{Backend{URL: "redis://user:1/hunter2@db"}, "must be like"},
		{Backend{URL: "redis+cluster://user:1/hunter2@db"}, "must be like"},
		{Backend{URL: "redis://user:1#hunter2@db"}, "must be like"},
		{Backend{URL: "redis+sentinel://db?master_name=m&password=hunter2;"}, "must be like"},
		{Backend{URL: "redis://user:1?hunter2@db"}, "options can only be"},
		{Backend{URL: "rediss://db?skip_verify=true"}, "options can only be"},
		{Backend{URL: "redis+cluster://db?read_only=true"}, "options can only be"},
		{Backend{URL: "redis+sentinel://db?master_name=m&replica_only=true"}, "options can only be"},
		{Backend{URL: "redis+cluster://db?addr=hunter2@db"}, "host:port"},
		{Backend{URL: "redis+cluster://db/2"}, "only database 0"},
		{Backend{URL: "redis+sentinel://:hunter2@db"}, "master_name"},
		{Backend{URL: "hunter2://db"}, "scheme must be"},
		{Backend{URL: "redis+ring://db"}, "scheme must be"},
		{Backend{URL: "redis://:hunter2@{env.A2A_TEST_UNSET}"}, "A2A_TEST_UNSET"},
		{Backend{URL: "redis://db", Password: "{env.A2A_TEST_UNSET}"}, "A2A_TEST_UNSET"},
		{Backend{URL: "redis://db", Timeout: -1}, "timeout"},
		{Backend{URL: "redis://db", TLSCA: "ca.pem"}, "need a rediss url"},
		{Backend{URL: "rediss://db", TLSCA: "backend.go"}, "no PEM certificate"},
		{Backend{URL: "rediss://db", TLSKey: "key.pem"}, "tls_cert and tls_key"},
	} {
		if err := c.Provision(caddy.Context{}); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want an error with %q and no password", c.Backend, err, c.want)
		}
	}
}

func TestLocationChangesWithEverySetting(t *testing.T) {
	t.Parallel()
	const url = "rediss://db"
	first, second := redistest.NewTLS(t), redistest.NewTLS(t)
	seen := map[string]bool{}
	for _, b := range []Backend{
		{URL: url}, {URL: "valkeys://db"}, {URL: url + "/1"}, {URL: withUser(url, ":hunter2")}, {URL: withUser(url, ":hunter22")},
		{URL: "redis+sentinel://db?master_name=m&password=hunter2"},
		{URL: url, Password: "hunter2"}, {URL: url, KeyPrefix: "x"}, {URL: url, Timeout: 1},
		{URL: url, TLSCA: first.Cert}, {URL: url, TLSCA: second.Cert},
		withTLS(Backend{URL: url}, first), {URL: url, TLSCA: first.Cert, TLSCert: second.Cert, TLSKey: second.Key},
	} {
		location := provisioned(t, b).Location()
		if seen[location] || location != provisioned(t, b).Location() || strings.Contains(location, "hunter2") {
			t.Errorf("%+v: the location %s is taken, unstable or holds the password", b, location)
		}
		seen[location] = true
	}
}
