// Package acl owns the signature on a request, which is the same in RocketMQ's
// ACL 1.0 and 2.0: base64 of an HMAC-SHA1, keyed by the secret, over the header's
// field values in the order of their keys, and then the body. There is no nonce.
// It does no I/O.
package acl

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"maps"
	"slices"
	"unicode/utf16"

	"github.com/goddard-mq/goddard/protocol"
)

// The fields that signing adds to a request.
const (
	AccessKeyField     = "AccessKey"
	SecurityTokenField = "SecurityToken"
	SignatureField     = "Signature"
)

// Credentials are a user's: in ACL 2.0, the name and the password.
type Credentials struct {
	AccessKey, SecretKey string
	// SecurityToken is optional.
	SecurityToken string
}

// Sign signs a request as Java's client does, in place of any earlier signature.
// It suits remoting.Config.Sign.
func (c Credentials) Sign(request *protocol.Frame) {
	Strip(request)
	request.Fields = request.Fields.With(AccessKeyField, c.AccessKey)
	if c.SecurityToken != "" {
		request.Fields = request.Fields.With(SecurityTokenField, c.SecurityToken)
	}
	request.Fields = request.Fields.With(SignatureField, Signature(request, c.SecretKey))
}

// IsSigned reports whether a request carries a signature, right or wrong.
func IsSigned(request *protocol.Frame) bool {
	_, ok := request.Fields.Lookup(SignatureField)
	return ok
}

// Strip removes what signing added. It leaves the memory of the old fields alone.
func Strip(request *protocol.Frame) {
	request.Fields = slices.DeleteFunc(slices.Clone(request.Fields), func(f protocol.Field) bool {
		key := string(f.Key)
		return key == AccessKeyField || key == SecurityTokenField || key == SignatureField
	})
}

// Signature returns the signature of a request. It covers every field, unknown
// ones too, but the signature itself and those named: the Go client does not sign
// its SecurityToken, and servers leave out an older client's _UNIQUE_KEY_QUERY.
func Signature(request *protocol.Frame, secret string, unsigned ...string) string {
	values := make(map[string][]byte, len(request.Fields))
	for _, f := range request.Fields {
		values[string(f.Key)] = f.Value
	}
	delete(values, SignatureField)
	for _, key := range unsigned {
		delete(values, key)
	}
	mac := hmac.New(sha1.New, []byte(secret))
	for _, key := range slices.SortedFunc(maps.Keys(values), javaOrder) {
		mac.Write(values[key])
	}
	mac.Write(request.Body)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// javaOrder compares UTF-16 units, which puts U+10000 before U+E000.
func javaOrder(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}
