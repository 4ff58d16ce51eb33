package rights

// The users of ACL 2.0.

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Users are the users of ACL 2.0, by name.
type Users map[string]*User

// NewUsers reads users and their policies, as they are stored and listed.
func NewUsers(users []body.User, acls []body.ACL) (Users, error) {
	table := Users{}
	for _, w := range users {
		u, err := NewUser(w)
		if err != nil {
			return nil, protocol.Annotate(err, fmt.Sprintf("user %.100q", w.Name))
		}
		table[u.Name] = u
	}
	for _, w := range acls {
		u, err := table.Subject(w.Subject)
		if err == nil {
			table[u.Name], err = u.WithPolicies(w.Policies)
		}
		if err != nil {
			return nil, protocol.Annotate(err, fmt.Sprintf("the policies of %.100q", w.Subject))
		}
	}
	return table, nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// NewUser returns a user without policies, in Java's spelling.
func NewUser(w body.User) (_ *User, err error) {
	if blank(w.Name) || blank(w.Password) {
		return nil, refuseUser("a user needs a name and a password")
	}
	if w.Type, err = spelled("type of user", w.Type, normalUser, SuperUser, normalUser); err != nil {
		return nil, err
	}
	w.Status, err = spelled("status", w.Status, Enabled, Enabled, disabled)
	return &User{User: w}, err
}

// Updated returns a copy of u with those fields that w has.
func (u User) Updated(w body.User) (*User, error) {
	if blank(w.Password) {
		w.Password = u.Password
	}
	w.Type, w.Status = cmp.Or(w.Type, u.Type), cmp.Or(w.Status, u.Status)
	checked, err := NewUser(w)
	if err != nil {
		return nil, err
	}
	u.User = checked.User
	return &u, nil
}

// IsSuper reports whether u is a user who may do anything. u may be nil.
func (u *User) IsSuper() bool { return u != nil && u.Type == SuperUser }

// ACL returns the user's policies, which nobody may change.
func (u *User) ACL() body.ACL { return body.ACL{Subject: subjectPrefix + u.Name, Policies: u.policies} }

// Subject returns the user that text such as User:name names.
func (t Users) Subject(text string) (*User, error) {
	kind, name, _ := strings.Cut(text, ":")
	switch {
	case !strings.EqualFold(kind+":", subjectPrefix):
		return nil, refuseUser("the subject %.100q is not of the form User:name", text)
	case t[name] == nil:
		return nil, refuseUser("there is no user %.100q", name)
	}
	return t[name], nil
}

func (t Users) authenticate(c *Claim) (*User, error) {
	switch user := t[string(c.key)]; {
	case !c.IsSigned():
		return nil, refuseUser("access denied: %s", c.whyUnsigned())
	case user == nil:
		return nil, refuseUser("access denied: there is no user %.100q", c.key)
	case !c.fits(user.Password):
		return nil, refuseUser("access denied: the signature is not that of user %.100q", c.key)
	case user.Status == disabled:
		return nil, refuseUser("access denied: user %.100q is disabled", c.key)
	default:
		return user, nil
	}
}

// RequireSuper returns the refusal to send, unless a super user has signed the request.
func (t Users) RequireSuper(c *Claim) error {
	user, err := t.authenticate(c)
	if err == nil && !user.IsSuper() {
		err = refuseUser("access denied: user %.100q is no super user", user.Name)
	}
	return err
}
