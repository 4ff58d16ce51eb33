package acl

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// A Guard checks requests. If both versions are on, a request must pass both.
type Guard struct {
	accounts *Accounts // nil unless ACL 1.0 is on
	users    *Users    // nil unless one of ACL 2.0's checks is on
	kept     *Users    // instead of users, if only the requests about them are checked

	authorizes         bool
	unsigned, unjudged []protocol.Code // ACL 2.0's two white lists
}

// NewGuard returns nil if the settings ask for no check.
func NewGuard(cfg *conf.Access, accounts *Accounts, users *Users) *Guard {
	g := &Guard{authorizes: cfg.AuthorizationEnabled, unsigned: cfg.AuthenticationWhitelist, unjudged: cfg.AuthorizationWhitelist}
	if cfg.ACLEnable {
		g.accounts = accounts
	}
	if cfg.ChecksUsers() {
		g.users = users
	} else if cfg.UserRequestsNeedSuperUser {
		g.kept = users
	}
	if g.accounts == nil && g.users == nil && g.kept == nil {
		return nil
	}
	return g
}

// A Principal is what still limits a request whose signature has been checked.
// The zero value has every right.
type Principal struct {
	peer    netip.Addr
	account *account // nil if ACL 1.0 has no more to say
	user    *user    // nil if ACL 2.0 has none
	// unproven is why a request that may go unsigned is nobody's. Java would judge
	// it by the name that it claims.
	unproven error
	also     *Principal // which must allow the request too, or nil
}

// And returns a principal with only the rights that both have. c must not be such a one itself.
func (c *Principal) And(other Principal) Principal {
	both := *c
	if !other.Unlimited() {
		both.also = &other
	}
	return both
}

// Authenticate finds who a request is from. Its error is the refusal to send.
func (g *Guard) Authenticate(v *acl.Verifier, req *protocol.Frame, peer netip.Addr) (c Principal, err error) {
	c.peer = peer.Unmap().WithZone("")
	if g.accounts != nil {
		if c.account, err = g.accounts.authenticate(v, req, c.peer); err != nil {
			return c, err
		}
	}
	if g.kept != nil && isAboutUsers(req.Code) {
		return c, g.kept.requireSuper(v, req)
	}
	if g.users == nil {
		return c, nil
	}
	mayGoUnsigned, judged := slices.Contains(g.unsigned, req.Code), g.authorizes && !slices.Contains(g.unjudged, req.Code)
	if mayGoUnsigned && !judged {
		return c, nil
	}
	switch u, err := g.users.authenticate(v, req); {
	case err != nil && !mayGoUnsigned:
		return c, err
	case err != nil:
		c.unproven = err
	case judged && u.Type != superUser:
		c.user = u
	}
	return c, nil
}

// AuthenticateAs finds who the sender of a request would be in one with another code,
// which the signature does not cover and the white lists go by. One who would be refused
// has no rights.
func (g *Guard) AuthenticateAs(code protocol.Code, req *protocol.Frame, peer netip.Addr) Principal {
	other := *req
	other.Code = code
	c, err := g.Authenticate(new(acl.Verifier), &other, peer)
	if err != nil {
		return Principal{unproven: err}
	}
	return c
}

func isAboutUsers(code protocol.Code) bool {
	return code >= protocol.AuthCreateUser && code <= protocol.AuthListACL
}

// Unlimited reports whether Authorize would allow anything.
func (c *Principal) Unlimited() bool {
	return c.account == nil && c.user == nil && c.unproven == nil && c.also == nil
}

// Authorize returns the refusal to send, unless the principal has, in ACL 2.0, one of
// the actions on every resource, and in ACL 1.0 the level.
func (c *Principal) Authorize(actions Action, level Level, resources ...Resource) error {
	if c.also != nil {
		if err := c.also.Authorize(actions, level, resources...); err != nil {
			return err
		}
	}
	needs := make([]need, 0, 4) // which stays on the stack for all but lists
	for _, r := range resources {
		if r != (Resource{}) {
			needs = append(needs, needOf(r, actions))
		}
	}
	if c.account != nil {
		if err := c.account.authorize(level, needs); err != nil {
			return err
		}
	}
	switch {
	case len(needs) == 0:
		return nil
	case c.user != nil:
		return c.user.authorize(needs, c.peer)
	}
	return c.unproven
}

// LogRefusal logs a request that failed authentication or authorization.
func LogRefusal(log *slog.Logger, request protocol.Code, peer netip.AddrPort, cause error) {
	log.Warn("access control refused a request", "request", request.RequestName(), "peer", peer, "cause", cause)
}
