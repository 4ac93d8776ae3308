// Package redisstore keeps ownership records in Redis or Valkey, where several
// gateways can share them.
package redisstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/redis/go-redis/v9"

	"github.com/caddya2a/caddy-a2a/internal/secret"
	"github.com/caddya2a/caddy-a2a/internal/syntax"
	"github.com/caddya2a/caddy-a2a/ownership"
)

func init() {
	caddy.RegisterModule(Backend{})
}

const (
	defaultKeyPrefix = "a2a:"
	// defaultTimeout is short, so that a lost server is a quick 503.
	defaultTimeout = 2 * time.Second
)

// Backend is the configuration of a Redis or Valkey store.
type Backend struct {
	// The server, which may hold {env.*} and {file.*}:
	//
	//	redis://[user:password@]host[:port][/db]
	//	redis+sentinel://[user:password@]host:port[/db]?master_name=name[&addr=host:port]...
	//	redis+cluster://[user:password@]host:port[?addr=host:port]...
	//
	// "rediss" in place of "redis" turns TLS on. Required.
	URL string `json:"url,omitempty"`

	// The password of the data servers, if it is not in the URL. It needs no
	// escaping, and may hold {env.*} and {file.*}.
	Password string `json:"password,omitempty"`

	// What starts every key. Default: "a2a:".
	KeyPrefix string `json:"key_prefix,omitempty"`

	// A PEM file of the authorities to trust. Default: the system's.
	TLSCA string `json:"tls_ca,omitempty"`

	// PEM files of a client certificate and its key.
	TLSCert string `json:"tls_cert,omitempty"`
	TLSKey  string `json:"tls_key,omitempty"`

	location  string
	newClient func() redis.UniversalClient
}

// CaddyModule returns the Caddy module information.
func (Backend) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "a2a.stores.redis", New: func() caddy.Module { return new(Backend) }}
}

// UnmarshalCaddyfile reads:
//
//	redis <url> {
//		password <password>
//		key_prefix <prefix>
//		tls_ca <file>
//		tls_cert <file>
//		tls_key <file>
//	}
func (b *Backend) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if err := syntax.Text(d, "<url>", &b.URL); err != nil {
		return err
	}
	settings := map[string]*string{"password": &b.Password, "key_prefix": &b.KeyPrefix, "tls_ca": &b.TLSCA, "tls_cert": &b.TLSCert, "tls_key": &b.TLSKey}
	return syntax.Block(d, nil, func(name string) error {
		if settings[name] == nil {
			return syntax.Unknown(d, "store redis")
		}
		return syntax.Text(d, "<value>", settings[name])
	})
}

// locationKey keeps a location's digest from being a hash of the password.
var locationKey = []byte(rand.Text())

// Provision reads the settings without connecting. Its errors never quote the
// URL, which may hold a password.
func (b *Backend) Provision(caddy.Context) error {
	text, err1 := secret.Template(b.URL).Resolve()
	password, err2 := secret.Template(b.Password).Resolve()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Fragment != "" {
		return errors.New("the url must be like redis://host:6379/0; give a password with special characters in `password`")
	}
	shown := u.Scheme + "://" + u.Host + u.Path
	scheme, topology, _ := strings.Cut(strings.Replace(u.Scheme, "valkey", "redis", 1), "+")
	u.Scheme = scheme
	for _, option := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly", "use_disconnected_replicas"} {
		if u.Query().Has(option) {
			return fmt.Errorf("the url may not have %s: a replica can lag, and would not know a task that was just created", option)
		}
	}
	tlsConfig, trustText, err := b.tls(u)
	if err != nil {
		return err
	}
	if b.newClient, err = clientMaker(topology, withDefaults(u), password, tlsConfig); err != nil {
		return err
	}
	// Other settings are another connection, though the data is the same.
	digest := hmac.New(sha256.New, locationKey)
	fmt.Fprintf(digest, "%q", []string{text, password, b.KeyPrefix, trustText})
	b.location = fmt.Sprintf("%s#%x", shown, digest.Sum(nil)[:6])
	return nil
}

func withDefaults(u *url.URL) string {
	query := u.Query()
	for option, value := range map[string]string{"dial_timeout": defaultTimeout.String(), "read_timeout": defaultTimeout.String(), "max_retries": "1"} {
		if !query.Has(option) {
			query.Set(option, value)
		}
	}
	u.RawQuery = query.Encode()
	return u.String()
}

func clientMaker(topology, address, password string, tlsConfig *tls.Config) (func() redis.UniversalClient, error) {
	switch topology {
	case "":
		o, err := redis.ParseURL(address)
		if err != nil {
			return nil, err
		}
		o.Password, o.TLSConfig, o.DialerRetries = cmp.Or(password, o.Password), tlsConfig, 1
		return func() redis.UniversalClient { return redis.NewClient(new(*o)) }, nil
	case "sentinel":
		o, err := redis.ParseFailoverURL(address)
		if err != nil {
			return nil, err
		}
		if o.MasterName == "" {
			return nil, errors.New("a sentinel url needs ?master_name=<name>")
		}
		o.Password, o.TLSConfig, o.DialerRetries = cmp.Or(password, o.Password), tlsConfig, 1
		return func() redis.UniversalClient { return redis.NewFailoverClient(new(*o)) }, nil
	case "cluster":
		o, err := redis.ParseClusterURL(address)
		if err != nil {
			return nil, err
		}
		o.Password, o.TLSConfig, o.DialerRetries = cmp.Or(password, o.Password), tlsConfig, 1
		return func() redis.UniversalClient { return redis.NewClusterClient(new(*o)) }, nil
	}
	return nil, errors.New("the url's scheme must be redis or rediss, alone or with +sentinel or +cluster")
}

// tls returns a config without a server name, so that each node is verified
// under its own, and text that changes when the files do.
func (b *Backend) tls(u *url.URL) (*tls.Config, string, error) {
	if u.Scheme != "rediss" {
		if b.TLSCA+b.TLSCert+b.TLSKey != "" {
			return nil, "", errors.New("the tls settings need a rediss url")
		}
		return nil, "", nil
	}
	if u.Query().Has("skip_verify") {
		return nil, "", errors.New("the url may not have skip_verify: give the server's authority in tls_ca")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var content []byte
	if b.TLSCA != "" {
		var err error
		if content, err = os.ReadFile(b.TLSCA); err != nil {
			return nil, "", fmt.Errorf("tls_ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(content, []byte("\uFEFF"))) {
			return nil, "", fmt.Errorf("tls_ca: %s holds no PEM certificate", b.TLSCA)
		}
	}
	if b.TLSCert+b.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(b.TLSCert, b.TLSKey)
		if err != nil {
			return nil, "", fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		config.Certificates, content = []tls.Certificate{pair}, append(content, pair.Certificate[0]...)
	}
	return config, string(content), nil
}

// Location returns the server's address, and a digest of the other settings.
func (b *Backend) Location() string { return b.location }

// Open connects, and warns of server settings that can lose records.
func (b *Backend) Open(ctx context.Context) (ownership.Store, error) {
	log := caddy.Log().Named("a2a.store")
	quietClient.Do(func() { redis.SetLogger(clientLog{}) })
	s := &store{client: b.newClient(), prefix: cmp.Or(b.KeyPrefix, defaultKeyPrefix)}
	if err := s.client.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("connecting to Redis: %w", err), s.Close())
	}
	for _, risk := range s.risks(ctx) {
		log.Warn(risk)
	}
	return s, nil
}

var (
	_ ownership.Backend     = (*Backend)(nil)
	_ caddy.Provisioner     = (*Backend)(nil)
	_ caddyfile.Unmarshaler = (*Backend)(nil)
)
