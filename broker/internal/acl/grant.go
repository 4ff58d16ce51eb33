package acl

// Reading and changing users' policies.

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// subject returns the user that text such as User:name names.
func (t userTable) subject(text string) (*user, error) {
	kind, name, _ := strings.Cut(text, ":")
	switch {
	case !strings.EqualFold(kind+":", subjectPrefix):
		return nil, refuseUser("the subject %.100q is not of the form User:name", text)
	case t[name] == nil:
		return nil, refuseUser("there is no user %.100q", name)
	}
	return t[name], nil
}

func ofType(policyType string) func(body.Policy) bool {
	return func(p body.Policy) bool { return p.Type == policyType }
}

func noEntries(p body.Policy) bool { return len(p.Entries) == 0 }

// Grant adds entries to a user's policies, each in place of any for the same resource.
func (u *Users) Grant(w body.ACL) error {
	given, err := user{}.withPolicies(slices.DeleteFunc(w.Policies, noEntries))
	if err != nil {
		return err
	}
	if len(given.policies) == 0 {
		return refuseUser("no policy has any entries")
	}
	return u.change(func(t userTable) error {
		old, err := t.subject(w.Subject)
		if err != nil {
			return err
		}
		policies := slices.Clone(old.policies)
		for _, p := range given.policies {
			if i := slices.IndexFunc(policies, ofType(p.Type)); i >= 0 {
				policies[i].Entries = merged(policies[i].Entries, p.Entries)
			} else {
				policies = append(policies, p)
			}
		}
		t[old.Name], err = old.withPolicies(policies)
		return err
	})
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

// Revoke removes a user's entries for one resource, or without one all its policies.
// Java does the latter for a resource that it cannot read, too.
func (u *Users) Revoke(subject, policyType, resource string) error {
	return u.change(func(t userTable) error {
		old, err := t.subject(subject)
		if err != nil {
			return err
		}
		if len(old.policies) == 0 {
			return refuseUser("user %.100q has no policies", old.Name)
		}
		var policies []body.Policy
		if !blank(resource) {
			r, err := parseResource(resource)
			if err != nil {
				return err
			}
			policyType, err := spelled("type of policy", policyType, customPolicy, customPolicy, defaultPolicy)
			if err != nil {
				return err
			}
			policies = slices.Clone(old.policies)
			if i := slices.IndexFunc(policies, ofType(policyType)); i >= 0 {
				policies[i].Entries = slices.DeleteFunc(slices.Clone(policies[i].Entries), func(e body.PolicyEntry) bool { return e.Resource == r.String() })
			}
		}
		t[old.Name], err = old.withPolicies(slices.DeleteFunc(policies, noEntries))
		return err
	})
}

// Policies returns a user's, which nobody may change.
func (u *Users) Policies(subject string) (body.ACL, error) {
	user, err := u.table().subject(subject)
	if err != nil {
		return body.ACL{}, err
	}
	return body.ACL{Subject: subjectPrefix + user.Name, Policies: user.policies}, nil
}

// ListPolicies returns the entries that pass a filter, in the order of their users.
func (u *Users) ListPolicies(subjectPart, resourcePart string) (list []body.ACL) {
	for _, user := range u.table().sorted() {
		found := body.ACL{Subject: subjectPrefix + user.Name}
		for _, p := range user.policies {
			p.Entries = slices.DeleteFunc(slices.Clone(p.Entries), func(e body.PolicyEntry) bool { return !passes(e.Resource, resourcePart) })
			if !noEntries(p) {
				found.Policies = append(found.Policies, p)
			}
		}
		if len(found.Policies) > 0 && passes(found.Subject, subjectPart) {
			list = append(list, found)
		}
	}
	return list
}

// migrate makes a user of each account that has none, as Java does, except that a
// word that is no permission denies, where Java's would allow everything.
func (t userTable) migrate(all body.Accounts, log *slog.Logger) error {
	for _, a := range all.Accounts {
		if t[a.AccessKey] != nil {
			continue
		}
		policies := []body.Policy{{Type: customPolicy}, {Type: defaultPolicy}}
		add := func(p *body.Policy, r resource, word string) {
			e := body.PolicyEntry{Resource: r.String(), Actions: []string{"All"}, Decision: deny}
			if rights, _ := parseRights(word); rights != 0 {
				e.Actions, e.Decision = rights.words(), allow
			}
			p.Entries = append(p.Entries, e)
		}
		for _, of := range []struct {
			kind   Kind
			listed []string
			other  string
		}{{Topic, a.TopicPerms, a.DefaultTopicPerm}, {Group, a.GroupPerms, a.DefaultGroupPerm}} {
			for _, line := range of.listed {
				name, word, _ := cutRights(line)
				r := resource{kind: of.kind, name: name}
				if group, isRetry := strings.CutPrefix(name, message.RetryPrefix); isRetry {
					r = resource{kind: Group, name: group}
				}
				if !strings.Contains(name, "*") { // which matched nothing, and would now be a prefix
					add(&policies[0], r, word)
				}
			}
			if !blank(of.other) {
				add(&policies[1], resource{kind: of.kind, prefix: true}, of.other)
			}
		}
		w := body.User{Name: a.AccessKey, Password: a.SecretKey}
		if a.Admin {
			w.Type = superUser
		}
		u, err := newUser(w)
		if err == nil {
			t[w.Name], err = u.withPolicies(slices.DeleteFunc(policies, noEntries))
		}
		if err != nil {
			return fmt.Errorf("migrate account %.100q: %w", a.AccessKey, err)
		}
		log.Info("made a user of an account of ACL 1.0; white lists are not carried over", "user", w.Name, "type", u.Type)
	}
	return nil
}
