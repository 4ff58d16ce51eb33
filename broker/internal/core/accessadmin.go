package core

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/protocol/body"
)

// AccessAdmin manages access control: the accounts of ACL 1.0, and the users and policies of ACL 2.0.
type AccessAdmin struct {
	gate
	accounts *acl.Accounts
	users    *acl.Users
}

func newAccessAdmin(cfg Config, g gate) *AccessAdmin {
	return &AccessAdmin{gate: g, accounts: cfg.Accounts, users: cfg.Users}
}

func (a *AccessAdmin) admitToAccounts(c *Caller, actions acl.Action, level acl.Level) error {
	if err := a.authorize(c, actions, level, a.theCluster()); err != nil {
		return err
	}
	if a.accounts == nil {
		return errors.New("this broker has no accounts: aclEnable is false")
	}
	return c.Malformed
}

func (a *AccessAdmin) admitToUsers(c *Caller, actions acl.Action, level acl.Level) error {
	if err := a.authorize(c, actions, level, a.theCluster()); err != nil {
		return err
	}
	if a.users == nil {
		return errors.New("this broker keeps no users: set authenticationEnabled or authenticationMetadataProvider")
	}
	return c.Malformed
}

// change makes a change once admit has let it, and logs who changed whose rights.
func (a *AccessAdmin) change(c *Caller, admit func(*Caller, acl.Action, acl.Level) error, of string, apply func() error) error {
	if err := admit(c, acl.Update, acl.Admin); err != nil {
		return err
	}
	if err := apply(); err != nil {
		return err
	}
	a.log.Info("access control changed", "request", c.Request.RequestName(), "by", c.AccessKey, "peer", c.Addr(), "of", of)
	return nil
}

// PutAccount creates or changes an account.
func (a *AccessAdmin) PutAccount(c *Caller, account acl.AccountChange) error {
	return a.change(c, a.admitToAccounts, account.AccessKey, func() error { return a.accounts.Put(&account) })
}

// DeleteAccount removes an account.
func (a *AccessAdmin) DeleteAccount(c *Caller, accessKey string) error {
	return a.change(c, a.admitToAccounts, accessKey, func() error { return a.accounts.Delete(accessKey) })
}

// SetWhiteList replaces the global white list of a file, or if that is empty of the main one.
func (a *AccessAdmin) SetWhiteList(c *Caller, addresses, file string) error {
	return a.change(c, a.admitToAccounts, addresses, func() error { return a.accounts.SetWhiteList(addresses, file) })
}

// AccountVersions returns the version of the main file, and of every file by its path.
func (a *AccessAdmin) AccountVersions(c *Caller) (main body.AccountsVersion, byPath map[string]body.AccountsVersion, err error) {
	if err := a.admitToAccounts(c, acl.Get, acl.AnyAccount); err != nil {
		return main, nil, err
	}
	main, byPath = a.accounts.Versions()
	return main, byPath, nil
}

// Accounts returns every account, with its secret.
func (a *AccessAdmin) Accounts(c *Caller) (body.Accounts, error) {
	if err := a.admitToAccounts(c, acl.Get, acl.Admin); err != nil {
		return body.Accounts{}, err
	}
	return a.accounts.All(), nil
}

// CreateUser adds a user.
func (a *AccessAdmin) CreateUser(c *Caller, user body.User) error {
	return a.change(c, a.admitToUsers, user.Name, func() error { return a.users.Create(c.AccessKey, user) })
}

// UpdateUser changes a user.
func (a *AccessAdmin) UpdateUser(c *Caller, user body.User) error {
	return a.change(c, a.admitToUsers, user.Name, func() error { return a.users.Update(c.AccessKey, user) })
}

// DeleteUser removes a user.
func (a *AccessAdmin) DeleteUser(c *Caller, name string) error {
	return a.change(c, a.admitToUsers, name, func() error { return a.users.Delete(c.AccessKey, name) })
}

// viewer is nobody in particular on a broker that is set to keep users unguarded for
// a proxy, which needs their passwords whatever name it signs with.
func (a *AccessAdmin) viewer(c *Caller) string {
	if cfg := a.settings.Get(); !cfg.ChecksUsers() && !cfg.UserRequestsNeedSuperUser {
		return ""
	}
	return c.AccessKey
}

// User returns one user.
func (a *AccessAdmin) User(c *Caller, name string) (user body.User, found bool, err error) {
	if err := a.admitToUsers(c, acl.Get, acl.Admin); err != nil {
		return user, false, err
	}
	user, found = a.users.Get(a.viewer(c), name)
	return user, found, nil
}

// Users lists the users whose names have a part.
func (a *AccessAdmin) Users(c *Caller, part string) ([]body.User, error) {
	if err := a.admitToUsers(c, acl.Get, acl.Admin); err != nil {
		return nil, err
	}
	return a.users.List(a.viewer(c), part), nil
}

// Grant adds to a user's policies.
func (a *AccessAdmin) Grant(c *Caller, given body.ACL) error {
	return a.change(c, a.admitToUsers, given.Subject, func() error { return a.users.Grant(given) })
}

// Revoke removes a subject's entry for a resource, or if that is empty all its policies.
func (a *AccessAdmin) Revoke(c *Caller, subject, policyType, resource string) error {
	return a.change(c, a.admitToUsers, subject, func() error { return a.users.Revoke(subject, policyType, resource) })
}

// Policies returns a subject's policies.
func (a *AccessAdmin) Policies(c *Caller, subject string) (body.ACL, error) {
	if err := a.admitToUsers(c, acl.Get, acl.AnyAccount); err != nil {
		return body.ACL{}, err
	}
	return a.users.Policies(subject)
}

// AllPolicies lists the policies whose subjects and resources have some parts.
func (a *AccessAdmin) AllPolicies(c *Caller, subjectPart, resourcePart string) ([]body.ACL, error) {
	if err := a.admitToUsers(c, acl.Get, acl.AnyAccount); err != nil {
		return nil, err
	}
	return a.users.ListPolicies(subjectPart, resourcePart), nil
}
