package oidc

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/caddya2a/caddy-a2a/internal/jwks"
)

const (
	// keysMaxAge bounds how long a key that the issuer has withdrawn is accepted.
	keysMaxAge = 5 * time.Minute
	// keysFreshFor is less, so that under steady traffic no call waits for a fetch.
	keysFreshFor = 4 * time.Minute
	// fetchPause keeps forged tokens from flooding the issuer through the gateway.
	fetchPause = time.Second
	// maxTries bounds the work for a token, which need not name its key.
	maxTries = 20
)

// issuer follows one issuer's keys.
type issuer struct {
	url     string
	last    atomic.Pointer[attempt]
	fetches singleflight.Group
}

// attempt is the result of a fetch. After a failure, keys are the last good ones.
type attempt struct {
	at   time.Time
	keys *keySet
	err  error
}

// keySet keeps its address for as long as the issuer serves the same bytes.
type keySet struct {
	raw  []byte
	keys []jose.JSONWebKey
}

// issuers belong to the process, so that a reload during an outage loses no key.
var issuers sync.Map

func issuerAt(url string) *issuer {
	fresh := &issuer{url: url}
	fresh.last.Store(&attempt{keys: new(keySet)})
	known, _ := issuers.LoadOrStore(url, fresh)
	return known.(*issuer)
}

// current returns the latest attempt. It waits for a new one only if the keys
// have grown too old to trust while the issuer was not known to be down.
func (i *issuer) current(ctx context.Context) (*attempt, error) {
	last := i.last.Load()
	switch age := time.Since(last.at); {
	case last.err == nil && age > keysMaxAge:
		return i.await(ctx, last)
	case age > keysFreshFor || last.err != nil && age > requestTimeout:
		i.refresh(last)
	}
	return last, nil
}

func (i *issuer) await(ctx context.Context, seen *attempt) (*attempt, error) {
	select {
	case result := <-i.refresh(seen):
		return result.Val.(*attempt), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// refresh gives an attempt that is newer than seen.
func (i *issuer) refresh(seen *attempt) <-chan singleflight.Result {
	return i.fetches.DoChan("", func() (any, error) {
		if last := i.last.Load(); last != seen {
			return last, nil
		}
		time.Sleep(time.Until(seen.at.Add(fetchPause)))
		next, log := &attempt{keys: seen.keys}, caddy.Log().Named("http.handlers.a2a_oidc")
		if keys, err := i.fetchKeys(); err != nil {
			next.err = fmt.Errorf("fetching the keys of %s: %w", i.url, err)
			if seen.err == nil {
				log.Warn("the issuer's keys cannot be fetched; its last keys stay in use", zap.Error(next.err))
			}
		} else if !bytes.Equal(keys.raw, seen.keys.raw) {
			if next.keys = keys; len(keys.keys) == 0 {
				log.Warn("the issuer has no usable key, so its tokens are refused: it must publish a public key for signatures, of at least 2048 bits if RSA", zap.String("issuer", i.url))
			}
		}
		next.at = time.Now()
		i.last.Store(next)
		return next, nil
	})
}

func (i *issuer) fetchKeys() (*keySet, error) {
	ctx, cancel := context.WithTimeout(gooidc.ClientContext(context.Background(), client), requestTimeout)
	defer cancel()
	provider, err := gooidc.NewProvider(ctx, i.url)
	if err != nil {
		return nil, err
	}
	var discovery struct {
		URL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovery); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, discovery.URL, nil)
	if err != nil {
		return nil, err
	}
	status, body, err := roundTrip(request)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("its jwks_uri answered with status %d", status)
	}
	keys, err := jwks.Parse(body)
	if err != nil {
		return nil, fmt.Errorf("its jwks_uri answered, but %w", err)
	}
	// Anybody could sign with a private key that the issuer has published.
	return &keySet{body, slices.DeleteFunc(keys, func(key jose.JSONWebKey) bool { return !key.IsPublic() })}, nil
}

// verifySignature fetches the keys anew before it refuses a signature, since
// the issuer may have rotated them.
func (i *issuer) verifySignature(ctx context.Context, token *jose.JSONWebSignature) ([]byte, *keySet, error) {
	asked := time.Now()
	last, err := i.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	tried := last.keys
	if payload, ok := tried.verify(token); ok {
		return payload, tried, nil
	}
	if last.at.Before(asked) && (last.err == nil || time.Since(last.at) > fetchPause) {
		if last, err = i.await(ctx, last); err != nil {
			return nil, nil, err
		}
	}
	if last.keys != tried {
		if payload, ok := last.keys.verify(token); ok {
			return payload, last.keys, nil
		}
	}
	id := token.Signatures[0].Header.KeyID
	if last.err != nil && !slices.ContainsFunc(last.keys.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id }) {
		return nil, nil, last.err
	}
	return nil, nil, invalidToken("no key of the issuer verifies the token's signature")
}

func (s *keySet) verify(token *jose.JSONWebSignature) ([]byte, bool) {
	header, tries := token.Signatures[0].Header, 0
	for _, key := range s.keys {
		if (header.KeyID == "" || key.KeyID == header.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm) {
			if payload, err := token.Verify(key); err == nil {
				return payload, true
			}
			if tries++; tries == maxTries {
				break
			}
		}
	}
	return nil, false
}
