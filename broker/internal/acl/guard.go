// Package acl owns a broker's access control. Accounts are ACL 1.0's, in YAML files that the
// operator edits. Users are ACL 2.0's, in a file of the store. A Guard checks requests
// against either or both, by the rules of package rights.
//
// Both kinds are immutable tables behind a pointer, so a check takes no lock. No
// error or log line has a secret in it.
package acl

import (
	"log/slog"
	"net/netip"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// A Guard checks requests. If both versions are on, a request must pass both.
type Guard struct {
	cfg      conf.Access
	accounts *Accounts // nil unless ACL 1.0 is on
	users    *Users    // nil if the broker keeps none
	// guardsUsers says that ACL 2.0 checks only the requests about its users.
	guardsUsers bool
}

// NewGuard returns nil if the settings ask for no check.
func NewGuard(cfg *conf.Access, accounts *Accounts, users *Users) *Guard {
	g := &Guard{cfg: *cfg, users: users, guardsUsers: users != nil && !cfg.ChecksUsers() && cfg.UserRequestsNeedSuperUser}
	if cfg.ACLEnable {
		g.accounts = accounts
	}
	if !cfg.ChecksAccess() && !g.guardsUsers {
		return nil
	}
	return g
}

// Tables returns what is in force. Either argument may be nil.
func Tables(accounts *Accounts, users *Users) (t rights.Tables) {
	if accounts != nil {
		t.Accounts = accounts.current.Load()
	}
	if users != nil {
		t.Users = users.table()
	}
	return t
}

// Authenticate finds who a request is from. Its error is the refusal to send.
func (g *Guard) Authenticate(v *acl.Verifier, req *protocol.Frame, peer netip.Addr) (Principal, error) {
	claim, tables := rights.FrameClaim(v, req, peer), Tables(g.accounts, g.users)
	p, err := tables.Authenticate(&claim, rights.DemandOf(&g.cfg, rights.Request{Code: req.Code}))
	if err == nil && g.guardsUsers && isAboutUsers(req.Code) {
		if err := tables.Users.RequireSuper(&claim); err != nil {
			return p, protocol.Annotate(err, "requests for users and policies need a super user's signature")
		}
	}
	return p, err
}

// AuthenticateAs finds who the sender of a request would be in one with another code,
// which the signature does not cover and the white lists go by. One who would be refused
// has no rights.
func (g *Guard) AuthenticateAs(code protocol.Code, req *protocol.Frame, peer netip.Addr) Principal {
	other := *req
	other.Code = code
	p, err := g.Authenticate(new(acl.Verifier), &other, peer)
	if err != nil {
		return rights.Nobody(err)
	}
	return p
}

func isAboutUsers(code protocol.Code) bool {
	return code >= protocol.AuthCreateUser && code <= protocol.AuthListACL
}

// LogRefusal logs a request that failed authentication or authorization.
func LogRefusal(log *slog.Logger, request protocol.Code, peer netip.AddrPort, cause error) {
	log.Warn("access control refused a request", "request", request.RequestName(), "peer", peer, "cause", cause)
}
