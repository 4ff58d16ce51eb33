package rights

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Migrate makes a user of each account that has none, as Java does, except that a
// word that is no permission denies, where Java's would allow everything.
func (t Users) Migrate(all body.Accounts, log *slog.Logger) error {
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
			w.Type = SuperUser
		}
		u, err := NewUser(w)
		if err == nil {
			t[w.Name], err = u.WithPolicies(slices.DeleteFunc(policies, noEntries))
		}
		if err != nil {
			return fmt.Errorf("migrate account %.100q: %w", a.AccessKey, err)
		}
		log.Info("made a user of an account of ACL 1.0; white lists are not carried over", "user", w.Name, "type", u.Type)
	}
	return nil
}
