package forward

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

const markPrefix = "forwarded for "

// Mark returns a copy of a client's request that says whose it is, so that a Goddard
// master can judge it by the client's address and store that as the born host.
//
// The mark is the request's remark, which Java ignores and no signature covers:
// "forwarded for ADDRESS:PORT", and then a proof if the brokers share a secret. The proof
// ties the address to the client's signature, and so to this request.
func Mark(req *protocol.Frame, origin netip.AddrPort, secret string) *protocol.Frame {
	marked := req.Clone()
	marked.Remark = origin.AppendTo([]byte(markPrefix))
	if secret != "" {
		marked.Remark = append(append(marked.Remark, ' '), proofOf(req, origin, secret)...)
	}
	return marked
}

// OriginOf returns the address that a request's mark claims, or zero if it has no mark.
func OriginOf(req *protocol.Frame) netip.AddrPort {
	origin, _ := parse(req.Remark)
	return origin
}

// IsProved reports whether a request was marked by a broker that knows the secret.
func IsProved(req *protocol.Frame, secret string) bool {
	origin, proof := parse(req.Remark)
	return secret != "" && origin.IsValid() && hmac.Equal(proof, proofOf(req, origin, secret))
}

func parse(remark []byte) (origin netip.AddrPort, proof []byte) {
	rest, marked := bytes.CutPrefix(remark, []byte(markPrefix))
	if !marked {
		return netip.AddrPort{}, nil
	}
	addr, proof, _ := bytes.Cut(rest, []byte(" "))
	origin, err := netip.ParseAddrPort(string(addr))
	if err != nil {
		return netip.AddrPort{}, nil
	}
	return netip.AddrPortFrom(origin.Addr().Unmap().WithZone(""), origin.Port()), proof
}

func proofOf(req *protocol.Frame, origin netip.AddrPort, secret string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(markPrefix + origin.String() + " " + req.Fields.Get(acl.SignatureField)))
	return hex.AppendEncode(nil, mac.Sum(nil))
}
