package proxyapi

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// CheckAccess returns an error if the proxy's settings ask for checks that no client could pass.
func CheckAccess(broker *conf.Broker, proxy *conf.Proxy) error {
	if proxy != nil && proxy.ChecksUsers() && !broker.KeepsUsers() {
		return errors.New("the proxy's settings turn on ACL 2.0, and its broker keeps no users: set initAuthenticationUser in the broker's file")
	}
	return nil
}

// Access gives the proxy the broker's checks and tables. The Backend calls the core with every
// right, so the proxy makes those checks in the broker's place. accounts and users may be nil.
func Access(cfg *conf.Broker, addr string, accounts *acl.Accounts, users *acl.Users) *backend.LocalAccess {
	return &backend.LocalAccess{
		BrokerName: cfg.BrokerName, Addr: addr, Checks: cfg.Access,
		Tables: func() rights.Tables { return acl.Tables(accounts, users) },
	}
}
