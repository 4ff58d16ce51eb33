package rights

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// The words of ACL 2.0, as Java writes them. It reads them in any case.
const (
	SuperUser, normalUser       = "Super", "Normal"
	Enabled, disabled           = "enable", "disable"
	customPolicy, defaultPolicy = "Custom", "Default"
	allow, deny                 = "Allow", "Deny"
	subjectPrefix               = "User:"
)

// actionWords are in the order of the bits of an Action, and then the two that are not one.
var actionWords = [...]string{"Pub", "Sub", "Create", "Update", "Delete", "Get", "List", "All", "Unknown"}

func (a Action) words() (words []string) {
	for i, word := range actionWords[:7] {
		if a&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	return words
}

// refuseUser has the code that 5.x gives, to a bad change as to a lack of rights.
func refuseUser(format string, args ...any) error {
	return protocol.Errorf(protocol.NoPermission, format, args...)
}

// spelled returns the one of words that text is, or fallback if text is empty.
func spelled(what, text, fallback string, words ...string) (string, error) {
	if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) }); i >= 0 {
		return words[i], nil
	}
	if text == "" && fallback != "" {
		return fallback, nil
	}
	return "", refuseUser("the %s %.40q is not one of %s", what, text, strings.Join(words, ", "))
}

// A resource is what an entry is about: one name, those with a prefix, or with no
// kind everything.
type resource struct {
	kind   Kind
	name   string
	prefix bool
}

func parseResource(text string) (resource, error) {
	if text == "*" {
		return resource{prefix: true}, nil
	}
	kind, name, _ := strings.Cut(text, ":")
	kind, err := spelled("type of resource", kind, "", string(Topic), string(Group), string(Cluster), "Namespace", "Any", "Unknown")
	if err != nil || kind == "Any" {
		return resource{prefix: true}, err
	}
	r := resource{kind: Kind(kind), name: name, prefix: strings.HasSuffix(name, "*")}
	if r.prefix {
		r.name, _, _ = strings.Cut(name, "*")
	}
	return r, nil
}

func (r resource) String() string {
	switch {
	case r.kind == "":
		return "*"
	case r.prefix:
		return string(r.kind) + ":" + r.name + "*"
	}
	return string(r.kind) + ":" + r.name
}

// closeness ranks the resources that match one name.
func (r resource) closeness() int {
	switch {
	case r.kind == "":
		return -1
	case r.prefix:
		return len(r.name)
	}
	return math.MaxInt32
}

type entry struct {
	resource
	actions Action
	sources []netip.Prefix
	denies  bool
}

// parseEntry also puts w in Java's spelling. Unlike Java it refuses an action that
// it does not know, since a denial would quietly lack it.
func parseEntry(w *body.PolicyEntry) (e entry, err error) {
	if e.resource, err = parseResource(w.Resource); err != nil {
		return e, err
	}
	w.Resource, w.Actions = e.String(), slices.Clone(w.Actions)
	if len(w.Actions) == 0 {
		return e, refuseUser("the entry for %.255q has no actions", w.Resource)
	}
	for i, text := range w.Actions {
		if w.Actions[i], err = spelled("action", text, "", actionWords[:]...); err != nil {
			return e, err
		}
		if w.Actions[i] == "All" {
			e.actions = everyAction
		}
		e.actions |= Action(1) << slices.Index(actionWords[:], w.Actions[i]) & everyAction
	}
	if len(w.SourceIPs) == 0 {
		w.SourceIPs = nil
	}
	for _, text := range w.SourceIPs {
		block, err := netip.ParsePrefix(text)
		if addr, single := netip.ParseAddr(text); single == nil {
			block, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
		}
		if err != nil {
			return e, refuseUser("the source %.100q is neither an IP address nor a CIDR block", text)
		}
		e.sources = append(e.sources, block)
	}
	w.Decision, err = spelled("decision", w.Decision, "", allow, deny)
	e.denies = w.Decision == deny
	return e, err
}

func (e *entry) applies(n *need, peer netip.Addr) bool {
	named := strings.HasPrefix(n.name, e.name)
	return named && (e.kind == n.kind || e.kind == "") && e.actions&n.actions != 0 &&
		(e.sources == nil || slices.ContainsFunc(e.sources, func(block netip.Prefix) bool { return block.Contains(peer) }))
}

// A policy holds its entries in the order in which they count: the closest
// first, and of two as close the denial.
type policy struct {
	exact map[string][]entry // by name
	wider []entry
}

// parsePolicy also puts w in Java's spelling, leaving its old entries alone.
func parsePolicy(w *body.Policy) (p policy, err error) {
	if w.Type, err = spelled("type of policy", w.Type, customPolicy, customPolicy, defaultPolicy); err != nil {
		return p, err
	}
	w.Entries = slices.Clone(w.Entries)
	entries := make([]entry, len(w.Entries))
	for i := range entries {
		if entries[i], err = parseEntry(&w.Entries[i]); err != nil {
			return p, err
		}
	}
	rank := func(e entry) int64 {
		if e.denies {
			return 2*int64(e.closeness()) + 1
		}
		return 2 * int64(e.closeness())
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(rank(b), rank(a)) })
	p.exact = map[string][]entry{}
	for _, e := range entries {
		if e.prefix {
			p.wider = append(p.wider, e)
		} else {
			p.exact[e.name] = append(p.exact[e.name], e)
		}
	}
	return p, nil
}

// decide returns the entry that counts, or nil.
func (p *policy) decide(n *need, peer netip.Addr) *entry {
	for _, entries := range [...][]entry{p.exact[n.name], p.wider} {
		for i := range entries {
			if entries[i].applies(n, peer) {
				return &entries[i]
			}
		}
	}
	return nil
}

// A User is one of ACL 2.0. It is never changed once it is in a table.
type User struct {
	body.User
	policies         []body.Policy
	custom, fallback policy
}

// WithPolicies returns a copy of u. As on Java, only the first policy of each type counts.
func (u User) WithPolicies(written []body.Policy) (*User, error) {
	u.policies, u.custom, u.fallback = slices.Clone(written), policy{}, policy{}
	for i := range slices.Backward(u.policies) {
		p, err := parsePolicy(&u.policies[i])
		if err != nil {
			return nil, err
		}
		if u.policies[i].Type == customPolicy {
			u.custom = p
		} else {
			u.fallback = p
		}
	}
	return &u, nil
}

func (u *User) authorize(needs []need, peer netip.Addr) error {
	for i := range needs {
		n := &needs[i]
		e := u.custom.decide(n, peer)
		if e == nil {
			e = u.fallback.decide(n, peer)
		}
		if e != nil && !e.denies {
			continue
		}
		cause := "no policy allows it"
		if e != nil {
			cause = "a policy denies it"
		}
		return refuseUser("access denied: user %.100q may not %s %s %.255q from %s: %s",
			u.Name, strings.Join(n.actions.words(), " or "), strings.ToLower(string(n.kind)), n.name, peer, cause)
	}
	return nil
}
