package rights

import (
	"bytes"
	"net/netip"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// A Claim is what a request of either protocol says of its sender, with the means to test
// that against a secret. It remembers the secret that fits, so it can be judged again cheaply
// after the users have changed. A copy may be judged while the original is.
type Claim struct {
	// Peer is the sender's address, which comes from the connection.
	Peer netip.Addr

	key       []byte
	malformed error // why a call has no key, unless it has no signature at all

	frame    *protocol.Frame
	verifier *acl.Verifier
	call     acl.CallSignature

	proven bool
	secret string
}

// FrameClaim returns the claim of a remoting request. It refers to req until [Claim.Detach].
func FrameClaim(v *acl.Verifier, req *protocol.Frame, peer netip.Addr) Claim {
	key, _ := req.Fields.Lookup(acl.AccessKeyField)
	return Claim{Peer: plain(peer), key: key, frame: req, verifier: v}
}

// CallClaim returns the claim of a gRPC call, from two values of its metadata.
func CallClaim(authorization, dateTime string, peer netip.Addr) Claim {
	c := Claim{Peer: plain(peer)}
	if authorization != "" {
		c.call, c.malformed = acl.ParseCall(authorization, dateTime)
		c.key = []byte(c.call.AccessKey)
	}
	return c
}

func plain(peer netip.Addr) netip.Addr { return peer.Unmap().WithZone("") }

// Detach lets go of the request's memory. From then on a remoting request's claim fits only
// a secret that it has fitted before.
func (c *Claim) Detach() {
	if c.frame != nil {
		c.key, c.frame, c.verifier = bytes.Clone(c.key), nil, nil
	}
}

// IsSigned reports whether the request names a user or an account, rightly or not.
func (c *Claim) IsSigned() bool { return len(c.key) > 0 }

// IsProven reports whether a secret has fitted.
func (c *Claim) IsProven() bool { return c.proven }

// ProvenName returns the name that the request was signed with, if a secret has fitted.
func (c *Claim) ProvenName() string {
	if !c.proven {
		return ""
	}
	return string(c.key)
}

func (c *Claim) fits(secret string) bool {
	switch {
	case c.proven:
		return acl.SameSecret(c.secret, secret)
	case c.frame != nil:
		c.proven = c.verifier.Verify(c.frame, secret)
	default:
		c.proven = c.call.Verify(secret)
	}
	c.secret = secret
	return c.proven
}

// whyUnsigned describes a claim without a name.
func (c *Claim) whyUnsigned() string {
	if c.malformed != nil {
		return c.malformed.Error()
	}
	return "the request has no AccessKey"
}
