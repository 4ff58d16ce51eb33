package rights

// Changing a user's policies.

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol/body"
)

func ofType(policyType string) func(body.Policy) bool {
	return func(p body.Policy) bool { return p.Type == policyType }
}

func noEntries(p body.Policy) bool { return len(p.Entries) == 0 }

// CheckGrant returns those of some policies that have entries, in Java's spelling.
func CheckGrant(written []body.Policy) ([]body.Policy, error) {
	given, err := User{}.WithPolicies(slices.DeleteFunc(written, noEntries))
	if err != nil {
		return nil, err
	}
	if len(given.policies) == 0 {
		return nil, refuseUser("no policy has any entries")
	}
	return given.policies, nil
}

// Granted returns a copy of u with the entries that CheckGrant has passed, each in place of
// any for the same resource.
func (u *User) Granted(given []body.Policy) (*User, error) {
	policies := slices.Clone(u.policies)
	for _, p := range given {
		if i := slices.IndexFunc(policies, ofType(p.Type)); i >= 0 {
			policies[i].Entries = merged(policies[i].Entries, p.Entries)
		} else {
			policies = append(policies, p)
		}
	}
	return u.WithPolicies(policies)
}

func merged(old, given []body.PolicyEntry) []body.PolicyEntry {
	entries, first := slices.Clone(old), map[string]int{}
	for i, e := range slices.Backward(entries) {
		first[e.Resource] = i
	}
	for _, e := range given {
		if i, found := first[e.Resource]; found {
			entries[i] = e
		} else {
			first[e.Resource], entries = len(entries), append(entries, e)
		}
	}
	return entries
}

// Revoked returns a copy of u without its entries for one resource, or if that is blank
// without any policy. Java does the latter for a resource that it cannot read, too.
func (u *User) Revoked(policyType, resource string) (*User, error) {
	if len(u.policies) == 0 {
		return nil, refuseUser("user %.100q has no policies", u.Name)
	}
	if blank(resource) {
		return u.WithPolicies(nil)
	}
	r, err := parseResource(resource)
	if err != nil {
		return nil, err
	}
	policyType, err = spelled("type of policy", policyType, customPolicy, customPolicy, defaultPolicy)
	if err != nil {
		return nil, err
	}
	policies := slices.Clone(u.policies)
	if i := slices.IndexFunc(policies, ofType(policyType)); i >= 0 {
		policies[i].Entries = slices.DeleteFunc(slices.Clone(policies[i].Entries), func(e body.PolicyEntry) bool { return e.Resource == r.String() })
	}
	return u.WithPolicies(slices.DeleteFunc(policies, noEntries))
}
