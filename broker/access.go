package broker

// Opening access control.

import (
	"log/slog"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/userfile"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// CheckAccounts returns the error, if any, with which the files of ACL 1.0 would
// stop a start on these settings. It changes nothing.
func CheckAccounts(cfg *conf.Broker) error {
	_, err := openAccounts(cfg, slog.New(slog.DiscardHandler))
	return err
}

// openAccounts returns nil if the settings have no use for them.
func openAccounts(cfg *conf.Broker, log *slog.Logger) (*acl.Accounts, error) {
	if !cfg.ACLEnable && !cfg.MigrateAuthFromV1Enabled {
		return nil, nil
	}
	accounts, err := acl.OpenAccounts(cfg.RocketmqHome, cfg.PlainACLFile, log)
	if err == nil && cfg.ACLEnable {
		err = accounts.Missing()
	}
	return accounts, err
}

// checkAccess finds what would stop openAccess, before anything in the store has changed.
func (b *Broker) checkAccess() (err error) {
	b.accounts, err = openAccounts(&b.cfg, b.log)
	if err == nil && b.cfg.KeepsUsers() {
		_, err = userfile.Load(b.fs, b.cfg.StorePathRootDir)
	}
	return err
}

// openAccess needs the store's lock.
func (b *Broker) openAccess() (err error) {
	if b.cfg.KeepsUsers() {
		b.users, err = acl.OpenUsers(b.bareFS, b.log, &b.cfg, b.accounts)
	}
	if !b.cfg.ACLEnable {
		b.accounts = nil // they were only to be migrated
	}
	return err
}

// signed returns wire for requests to other servers. Those to clients stay
// unsigned, since a client could use the signature again.
func signed(cfg *conf.Broker, wire remoting.Config) remoting.Config {
	if credentials := cfg.InnerClientAuthenticationCredentials; credentials.AccessKey != "" {
		wire.Sign = credentials.Sign
	}
	return wire
}
