package rights

import (
	"net/netip"
	"slices"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
)

// A Request is a kind of request, as the white lists name it: by the Method of a gRPC call,
// or else by a Code.
type Request struct {
	Code   protocol.Code
	Method string
}

func (r Request) String() string {
	if r.Method != "" {
		return r.Method
	}
	return r.Code.RequestName()
}

func (r Request) isIn(codes []protocol.Code, methods []string) bool {
	if r.Method != "" {
		return slices.Contains(methods, r.Method)
	}
	return slices.Contains(codes, r.Code)
}

// A Demand is what ACL 2.0 asks of a request. The zero value asks nothing.
type Demand struct {
	// Signed refuses a request that is no user's. Judged holds it to that user's policies.
	Signed, Judged bool
}

// DemandOf returns what some settings ask of a kind of request.
func DemandOf(cfg *conf.Access, r Request) Demand {
	return Demand{
		Signed: cfg.ChecksUsers() && !r.isIn(cfg.AuthenticationWhitelist, cfg.AuthenticationWhitelistMethods),
		Judged: cfg.AuthorizationEnabled && !r.isIn(cfg.AuthorizationWhitelist, cfg.AuthorizationWhitelistMethods),
	}
}

// Tables say who may do what on one broker, at one moment. Nobody changes them.
type Tables struct {
	Accounts *Accounts // nil unless ACL 1.0 is on
	Users    Users
}

// A Principal is what still limits a request whose signature has been checked.
// The zero value has every right.
type Principal struct {
	peer    netip.Addr
	account *Account // nil if ACL 1.0 has no more to say
	user    *User    // nil if ACL 2.0 has none
	// unproven is why a request that may go unsigned is nobody's. Java would judge
	// it by the name that it claims.
	unproven error
	also     *Principal // which must allow the request too, or nil
}

// And returns a principal with only the rights that both have. p must not be such a one itself.
func (p *Principal) And(other Principal) Principal {
	both := *p
	if !other.Unlimited() {
		both.also = &other
	}
	return both
}

// Nobody returns a principal that is refused every resource, for a reason.
func Nobody(why error) Principal { return Principal{unproven: why} }

// Authenticate finds who a request is from. If both versions are on, it must pass both.
// The error is the refusal to send.
func (t Tables) Authenticate(c *Claim, d Demand) (p Principal, err error) {
	p.peer = c.Peer
	if t.Accounts != nil {
		if p.account, err = t.Accounts.authenticate(c); err != nil {
			return p, err
		}
	}
	if d == (Demand{}) {
		return p, nil
	}
	switch u, err := t.Users.authenticate(c); {
	case err != nil && d.Signed:
		return p, err
	case err != nil:
		p.unproven = err
	case d.Judged && !u.IsSuper():
		p.user = u
	}
	return p, nil
}

// Unlimited reports whether Authorize would allow anything.
func (p *Principal) Unlimited() bool {
	return p.account == nil && p.user == nil && p.unproven == nil && p.also == nil
}

// Authorize returns the refusal to send, unless the principal has, in ACL 2.0, one of
// the actions on every resource, and in ACL 1.0 the level.
func (p *Principal) Authorize(actions Action, level Level, resources ...Resource) error {
	if p.also != nil {
		if err := p.also.Authorize(actions, level, resources...); err != nil {
			return err
		}
	}
	needs := make([]need, 0, 4) // which stays on the stack for all but lists
	for _, r := range resources {
		if r != (Resource{}) {
			needs = append(needs, needOf(r, actions))
		}
	}
	if p.account != nil {
		if err := p.account.authorize(level, needs); err != nil {
			return err
		}
	}
	switch {
	case len(needs) == 0:
		return nil
	case p.user != nil:
		return p.user.authorize(needs, p.peer)
	}
	return p.unproven
}
