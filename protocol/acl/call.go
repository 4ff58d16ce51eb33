package acl

// The signature on a gRPC call.

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strings"
	"time"
)

const (
	callScheme = "MQv2-HMAC-SHA1"
	// callDateLayout is the form of every SDK but Rust's, which writes RFC 3339. Several
	// write their local time before the Z, so the date says little about a call's age.
	callDateLayout = "20060102T150405Z"
	// maxCallDate is the length of RFC 3339 with nanoseconds and a zone.
	maxCallDate = len(time.RFC3339Nano)
)

// A CallSignature is what a gRPC call's metadata says of its sender. It is an HMAC-SHA1,
// keyed by the secret, of the text of the call's date and of nothing else. So whoever reads
// one can make any call with it.
type CallSignature struct {
	AccessKey string
	dateTime  string
	sum       [sha1.Size]byte
}

// SignCall returns the values of a call's metadata `authorization` and `x-mq-date-time`.
func (c Credentials) SignCall(now time.Time) (authorization, dateTime string) {
	dateTime = now.UTC().Format(callDateLayout)
	signature := strings.ToUpper(hex.EncodeToString(sumOf(dateTime, c.SecretKey)))
	return callScheme + " Credential=" + c.AccessKey + ", SignedHeaders=x-mq-date-time, Signature=" + signature, dateTime
}

func sumOf(text, secret string) []byte {
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// ParseCall reads those two values. Its errors quote neither.
//
// Java takes any text for the date. A remoting request's signature is the same HMAC of the
// request's fields, so there anyone who has seen one signed request can sign every call.
func ParseCall(authorization, dateTime string) (s CallSignature, err error) {
	scheme, parameters, _ := strings.Cut(authorization, " ")
	if scheme != callScheme {
		return s, errors.New("the metadata authorization does not begin with " + callScheme)
	}
	var credential, signature string
	for parameter := range strings.SplitSeq(parameters, ",") {
		switch key, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); key {
		case "Credential":
			credential = value
		case "Signature":
			signature = value
		}
	}
	s.AccessKey, _, _ = strings.Cut(credential, "/") // a region and a service may follow
	s.dateTime = dateTime
	switch {
	case s.AccessKey == "":
		err = errors.New("the metadata authorization names no access key")
	case !decodeSum(&s.sum, signature):
		err = errors.New("the Signature in the metadata authorization is not 40 hexadecimal digits")
	case !isCallDate(dateTime):
		err = errors.New("the metadata x-mq-date-time is not a date such as " + callDateLayout)
	default:
		return s, nil
	}
	return CallSignature{}, err
}

func decodeSum(sum *[sha1.Size]byte, text string) bool {
	if len(text) != hex.EncodedLen(len(sum)) {
		return false
	}
	_, err := hex.Decode(sum[:], []byte(text))
	return err == nil
}

// isCallDate checks the lengths, as Parse takes a fraction of any length after the seconds.
func isCallDate(text string) bool {
	layout := time.RFC3339
	if len(text) == len(callDateLayout) {
		layout = callDateLayout
	}
	_, err := time.Parse(layout, text)
	return err == nil && len(text) <= maxCallDate
}

// Verify reports whether the call was signed with secret. How long it takes does not depend
// on how much of the signature is right.
func (s *CallSignature) Verify(secret string) bool {
	return s.dateTime != "" && hmac.Equal(sumOf(s.dateTime, secret), s.sum[:])
}
