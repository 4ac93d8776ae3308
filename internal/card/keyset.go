package card

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
	"github.com/caddya2a/caddy-a2a/internal/jwks"
)

// maxKeys bounds the work for a card, whose signatures may each be tried with every key.
const maxKeys = 100

// KeySet is the public keys that an operator trusts. Its zero value trusts none.
type KeySet struct {
	keys []trustedKey
}

type trustedKey struct {
	jose.JSONWebKey
	text []byte
}

// ParseKeySet reads a JWKS or a single JWK, and keeps the public part of each key.
func ParseKeySet(raw []byte) (*KeySet, error) {
	keys, err := jwks.Parse(raw)
	if err != nil {
		return nil, err
	}
	if len(keys) > maxKeys {
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	set := new(KeySet)
	for _, key := range keys {
		key = key.Public()
		text, err := json.Marshal(key)
		if err != nil {
			return nil, err
		}
		set.keys = append(set.keys, trustedKey{key, text})
	}
	return set, nil
}

// Empty reports whether the set has no usable key.
func (s *KeySet) Empty() bool { return len(s.keys) == 0 }

// Equal reports whether two sets have the same keys. Either may be nil.
func (s *KeySet) Equal(other *KeySet) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	return slices.EqualFunc(s.keys, other.keys, func(a, b trustedKey) bool { return bytes.Equal(a.text, b.text) })
}

// Includes reports whether s has every key of other.
func (s *KeySet) Includes(other *KeySet) bool {
	return !slices.ContainsFunc(other.keys, func(key trustedKey) bool {
		return !slices.ContainsFunc(s.keys, func(own trustedKey) bool { return bytes.Equal(own.text, key.text) })
	})
}

// JWKS returns the keys that made these proofs, of which any may be nil.
func JWKS(proofs ...*Proof) []byte {
	var keys [][]byte
	for _, proof := range proofs {
		if proof != nil {
			keys = append(keys, proof.key.text)
		}
	}
	if keys == nil {
		return nil
	}
	return jsonobj.Object{{Name: "keys", Value: jsonobj.Array(keys)}}.Bytes()
}
