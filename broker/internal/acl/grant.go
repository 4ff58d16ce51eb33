package acl

// Reading and changing users' policies.

import (
	"slices"

	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Grant adds entries to a user's policies, each in place of any for the same resource.
func (u *Users) Grant(w body.ACL) error {
	given, err := rights.CheckGrant(w.Policies)
	if err != nil {
		return err
	}
	return u.change(func(t rights.Users) error {
		old, err := t.Subject(w.Subject)
		if err != nil {
			return err
		}
		t[old.Name], err = old.Granted(given)
		return err
	})
}

// Revoke removes a user's entries for one resource, or without one all its policies.
func (u *Users) Revoke(subject, policyType, resource string) error {
	return u.change(func(t rights.Users) error {
		old, err := t.Subject(subject)
		if err != nil {
			return err
		}
		t[old.Name], err = old.Revoked(policyType, resource)
		return err
	})
}

// Policies returns a user's, which nobody may change.
func (u *Users) Policies(subject string) (body.ACL, error) {
	user, err := u.table().Subject(subject)
	if err != nil {
		return body.ACL{}, err
	}
	return user.ACL(), nil
}

// ListPolicies returns the entries that pass a filter, in the order of their users.
func (u *Users) ListPolicies(subjectPart, resourcePart string) (list []body.ACL) {
	for _, user := range sorted(u.table()) {
		all := user.ACL()
		found := body.ACL{Subject: all.Subject}
		for _, p := range all.Policies {
			p.Entries = slices.DeleteFunc(slices.Clone(p.Entries), func(e body.PolicyEntry) bool { return !passes(e.Resource, resourcePart) })
			if len(p.Entries) > 0 {
				found.Policies = append(found.Policies, p)
			}
		}
		if len(found.Policies) > 0 && passes(found.Subject, subjectPart) {
			list = append(list, found)
		}
	}
	return list
}
