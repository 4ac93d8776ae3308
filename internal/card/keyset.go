package card

import (
	"bytes"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
)

const (
	maxKeys         = 100
	smallestRSABits = 2048
)

// KeySet is the public keys that an operator trusts. Its zero value trusts none.
type KeySet struct {
	keys []trustedKey
}

type trustedKey struct {
	jose.JSONWebKey
	text []byte
}

// ParseKeySet reads a JWKS or a single JWK. As RFC 7517 asks, it passes over
// keys that it cannot use: symmetric, weak, unknown or not for signatures.
func ParseKeySet(raw []byte) (*KeySet, error) {
	raw = bytes.TrimPrefix(raw, []byte("\uFEFF"))
	members, err := jsonobj.Parse(raw)
	entries := []jsonobj.Value{raw}
	if slices.ContainsFunc(members, func(m jsonobj.Member) bool { return m.Name == "keys" && m.Value.Kind() == 'n' }) {
		entries = nil // how Go writes an empty list
	} else if err == nil && members.Get("kty") == nil {
		entries, err = jsonobj.Elements(members.Get("keys"))
	}
	if err != nil {
		return nil, errors.New(`it is not a JWKS: expected {"keys":[…]}`)
	}
	if len(entries) > maxKeys {
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	set := new(KeySet)
	for _, entry := range entries {
		var key jose.JSONWebKey
		if json.Unmarshal(entry, &key) != nil {
			continue
		}
		key = key.Public() // not valid for a symmetric key
		if !key.Valid() || key.Use != "" && key.Use != "sig" || isWeak(key.Key) {
			continue
		}
		text, err := json.Marshal(key)
		if err != nil {
			return nil, err
		}
		set.keys = append(set.keys, trustedKey{key, text})
	}
	return set, nil
}

func isWeak(public any) bool {
	key, isRSA := public.(*rsa.PublicKey)
	return isRSA && key.N.BitLen() < smallestRSABits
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
