package outbound

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

func allowing(t *testing.T, entries ...string) Policy {
	t.Helper()
	policy, err := NewPolicy(entries)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestOnlyPublicAddressesAreAllowedByDefault(t *testing.T) {
	t.Parallel()
	for addresses, public := range map[string]bool{
		`1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0 223.255.255.255
		::ffff:1.1.1.1 2606:4700::1111 2001:200::1`: true,
		`0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16 169.254.169.254 172.16.0.1
		172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1
		255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:100.64.0.1 ::ffff:0:a00:1 64:ff9b::a00:1 64:ff9b:1::1 100::1 2001::1
		2001:db8::1 2001:db8::1%eth0 2002:7f00:1:: 3fff::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff02::1`: false,
	} {
		for text := range strings.FieldsSeq(addresses) {
			addr := netip.MustParseAddr(text)
			if got := (Policy{}).permits(addr, false); got != public {
				t.Errorf("%s is permitted: %v", text, got)
			}
			if (Policy{}).permits(addr, true) || !Anywhere().permits(addr, true) {
				t.Errorf("%s: an empty list has it, or Anywhere lacks it", text)
			}
		}
	}
}

func TestMistakesInAnAllowListAreNamed(t *testing.T) {
	t.Parallel()
	for _, entry := range []string{"", "*", "*.", "a.*.example", "*a.example", "https://a.example", "a.example:443", "10.0.0.0/33", "10.0.0", "é.example", "İ.example"} {
		if _, err := NewPolicy([]string{entry}); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("%q: %v", entry, err)
		}
	}
}

// No URL here is looked up or dialled: each has an address for a host, or is
// plain http under a list without ranges.
func TestCheckWebhook(t *testing.T) {
	t.Parallel()
	ranges, names := allowing(t, "10.1.2.3/16", "::ffff:192.168.0.7", "fd00::/64"), allowing(t, "Link.Example.", "*.hooks.example")
	const scheme, user, form, address = "absolute https URL", "user information", "standard form", "public address"
	for _, test := range []struct {
		policy        Policy
		refusal, urls string
	}{
		{Policy{}, "", "https://1.1.1.1/hook?a=b HTTPS://[2606:4700::1111]:8443"},
		{Policy{}, scheme, "/hook //1.1.1.1 https:1.1.1.1 https:///a ftp://1.1.1.1 file:///etc https://1.1.1.1:x"},
		{Policy{}, user, `https://a@1.1.1.1 https://1.1.1.1/\@a`},
		{Policy{}, form, "http://2130706433 http://0x7f.1 http://0177.0.0.1 http://127.1 http://127.0.0.1. http://１２７.0.0.1 http://:80"},
		{Policy{}, address, "http://1.1.1.1 https://127.0.0.1 https://[::ffff:7f00:1] https://[fe80::1%25eth0] http://a.example"},
		{ranges, "", "http://10.1.255.1 https://192.168.0.7 http://[::ffff:10.1.0.1] http://[fd00::9] https://1.1.1.1"},
		{ranges, address, "https://10.2.0.1 https://192.168.0.8 https://[fd00:0:0:1::9] http://1.1.1.1"},
		{names, "", "http://link.example http://LINK.example.:81/ http://a.b.hooks.example"},
		{names, address, "http://hooks.example http://xhooks.example http://a.link.example http://link.example.a http://a.example#link.example"},
		// Go's lower case of these is ASCII, but an agent's IDNA can make another host of them.
		{names, form, "http://lİnk.example http://l%C4%B0nk.example http://lin\u212a.example"},
	} {
		for url := range strings.FieldsSeq(test.urls) {
			err := test.policy.CheckWebhook(t.Context(), url)
			if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("%s: got %v, want %q", url, err, test.refusal)
			}
		}
	}
}

func get(t *testing.T, client *http.Client, url string) (status int, body string, err error) {
	t.Helper()
	defer client.CloseIdleConnections()
	response, err := client.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func TestTheAddressBehindANameIsChecked(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	named := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	for _, url := range []string{server.URL, named} {
		if _, _, err := get(t, allowing(t, "127.0.0.2", "a.example").Client(false), url); !errors.Is(err, ErrRefused) || requests.Load() != 0 {
			t.Errorf("%s: %v, after %d requests", url, err, requests.Load())
		}
	}
	if err := allowing(t, "127.0.0.2").CheckWebhook(t.Context(), named); err == nil {
		t.Errorf("%s passed as a webhook", named)
	}
	for _, policy := range []Policy{allowing(t, "127.0.0.0/8", "::1"), allowing(t, "localhost")} {
		status, _, err := get(t, policy.Client(true), named)
		if err = errors.Join(err, policy.CheckWebhook(t.Context(), named)); err != nil || status != http.StatusOK {
			t.Errorf("%v: %d, %v", policy, status, err)
		}
	}
}

func TestClientFollowsNoRedirectAndInflatesNothing(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(http.StatusTemporaryRedirect)
			_, _ = io.WriteString(w, "as sent")
		}
	}))
	defer server.Close()
	if status, body, err := get(t, allowing(t, "127.0.0.1").Client(false), server.URL); status != http.StatusTemporaryRedirect || body != "as sent" {
		t.Errorf("got %d %q, %v", status, body, err)
	}
}

// Go never sends loopback through the environment's proxy, so no request to a
// test server could show this.
func TestClientUsesNoProxy(t *testing.T) {
	t.Parallel()
	if (Policy{}).Client(false).Transport.(*http.Transport).Proxy != nil {
		t.Error("a proxy would dial addresses that the policy never sees")
	}
}
