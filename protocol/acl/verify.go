package acl

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"slices"

	"github.com/goddard-mq/goddard/protocol"
)

// uniqueQueryField is added to a query after it is signed, by clients before 4.9.4.
const uniqueQueryField = "_UNIQUE_KEY_QUERY"

// A Verifier checks signatures, and allocates nothing while the secret stays the
// same. The zero value works. It is for one goroutine.
type Verifier struct {
	secret string
	mac    hash.Hash
	order  []int // of the fields
	sum    [sha1.Size]byte
}

// Verify reports whether a request was signed with secret. How long it takes does
// not depend on how much of the signature is right.
func (v *Verifier) Verify(request *protocol.Frame, secret string) bool {
	if v.mac == nil || !SameSecret(v.secret, secret) {
		v.secret, v.mac = secret, hmac.New(sha1.New, []byte(secret))
	}
	v.mac.Reset()
	fields := request.Fields
	v.order = v.order[:0]
	for i, f := range fields {
		if string(f.Key) != SignatureField && (string(f.Key) != uniqueQueryField || request.Version >= protocol.V4_9_4) {
			v.order = append(v.order, i)
		}
	}
	slices.SortFunc(v.order, func(a, b int) int { return cmp.Or(compareUnits(fields[a].Key, fields[b].Key), a-b) })
	for n, i := range v.order {
		// Of two fields with one key the later counts, as it does for the handler.
		if n+1 == len(v.order) || !bytes.Equal(fields[i].Key, fields[v.order[n+1]].Key) {
			v.mac.Write(fields[i].Value)
		}
	}
	v.mac.Write(request.Body)
	var want [(sha1.Size + 2) / 3 * 4]byte
	base64.StdEncoding.Encode(want[:], v.mac.Sum(v.sum[:0]))
	given, _ := fields.Lookup(SignatureField)
	return subtle.ConstantTimeCompare(want[:], given) == 1
}

// SameSecret compares two secrets, and keeps one user from timing how much of another's secret matches its own.
func SameSecret(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	var difference byte
	for i := range len(a) {
		difference |= a[i] ^ b[i]
	}
	return difference == 0
}

// compareUnits is javaOrder on UTF-8, in which only U+E000 to U+FFFF are out of place.
func compareUnits(a, b []byte) int {
	rank := func(c byte) int {
		if c == 0xEE || c == 0xEF {
			return int(c) + 0x100
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return rank(a[i]) - rank(b[i])
		}
	}
	return len(a) - len(b)
}
