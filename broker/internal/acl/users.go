package acl

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/internal/userfile"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Users are the users of ACL 2.0 and their policies. A change is on disk before it
// is in force.
//
// Methods take the name of the user who asks, as by. It is empty for a request that
// needed none, which as on Java may do what a super user may.
type Users struct {
	fs   vfs.FS
	root string
	java userfile.Marks

	mu      sync.Mutex // held through a change
	current atomic.Pointer[rights.Users]
}

// OpenUsers reads the store's users, and adds those that the settings name and it
// lacks. accounts are read only if the settings ask for their migration.
func OpenUsers(fs vfs.FS, log *slog.Logger, cfg *conf.Broker, accounts *Accounts) (*Users, error) {
	file, err := userfile.Load(fs, cfg.StorePathRootDir)
	if err != nil {
		return nil, err
	}
	table, err := rights.NewUsers(file.Users, file.ACLs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", userfile.Path(cfg.StorePathRootDir), err)
	}
	u := &Users{fs: fs, root: cfg.StorePathRootDir, java: file.Java}
	stored := len(table)
	for _, c := range []acl.Credentials{cfg.InitAuthenticationUser, cfg.InnerClientAuthenticationCredentials} {
		if old := table[c.AccessKey]; old != nil && old.Password != c.SecretKey {
			log.Warn("a user in the settings exists with another password, which stays", "user", c.AccessKey)
		} else if old == nil && c.AccessKey != "" {
			table[c.AccessKey] = &rights.User{User: body.User{Name: c.AccessKey, Password: c.SecretKey, Type: rights.SuperUser, Status: rights.Enabled}}
		}
	}
	if cfg.MigrateAuthFromV1Enabled {
		if err := table.Migrate(accounts.All(), log); err != nil {
			return nil, err
		}
	}
	if len(table) == 0 && cfg.ChecksUsers() {
		log.Warn("access control is on and there are no users, so nobody can sign a request: set initAuthenticationUser")
	} else if !cfg.ChecksUsers() && cfg.UserRequestsNeedSuperUser && !hasSuper(table) {
		log.Warn("there is no super user, so nobody can read or change users and policies: set initAuthenticationUser")
	}
	if len(table) > stored {
		return u, u.save(table)
	}
	u.current.Store(&table)
	return u, nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func sorted(t rights.Users) []*rights.User {
	return slices.SortedFunc(maps.Values(t), func(a, b *rights.User) int { return strings.Compare(a.Name, b.Name) })
}

func isSuper(t rights.Users, by string) bool {
	return by == "" || t[by].IsSuper()
}

func hasSuper(t rights.Users) bool {
	return slices.ContainsFunc(sorted(t), (*rights.User).IsSuper)
}

func (u *Users) table() rights.Users { return *u.current.Load() }

func (u *Users) save(table rights.Users) error {
	file := userfile.File{Java: u.java}
	for _, user := range sorted(table) {
		file.Users = append(file.Users, user.User)
		if granted := user.ACL(); len(granted.Policies) > 0 {
			file.ACLs = append(file.ACLs, granted)
		}
	}
	if err := file.Save(u.fs, u.root); err != nil {
		return err
	}
	u.current.Store(&table)
	return nil
}

// change gives edit a copy of the table, and saves that unless edit fails.
func (u *Users) change(edit func(rights.Users) error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	table := maps.Clone(u.table())
	if err := edit(table); err != nil {
		return err
	}
	return u.save(table)
}

func mayGrant(t rights.Users, by, userType string) error {
	if strings.EqualFold(userType, rights.SuperUser) && !isSuper(t, by) {
		return protocol.Errorf(protocol.SystemError, "only a super user can make one")
	}
	return nil
}

func mayChange(t rights.Users, by string, old *rights.User) error {
	if old.IsSuper() && !isSuper(t, by) {
		return protocol.Errorf(protocol.NoPermission, "only a super user can change or delete one")
	}
	return nil
}

// Create adds a user.
func (u *Users) Create(by string, w body.User) error {
	return u.change(func(t rights.Users) (err error) {
		if err := mayGrant(t, by, w.Type); err != nil {
			return err
		}
		if t[w.Name] != nil {
			return protocol.Errorf(protocol.NoPermission, "user %.100q exists", w.Name)
		}
		t[w.Name], err = rights.NewUser(w)
		return err
	})
}

// Update changes those of a user's fields that w has.
func (u *Users) Update(by string, w body.User) error {
	return u.change(func(t rights.Users) (err error) {
		old := t[w.Name]
		if err := cmp.Or(mayGrant(t, by, w.Type), mayChange(t, by, old)); err != nil {
			return err
		}
		if old == nil {
			return protocol.Errorf(protocol.NoPermission, "there is no user %.100q", w.Name)
		}
		t[w.Name], err = old.Updated(w)
		return err
	})
}

// Delete removes a user, if there is one, and its policies.
func (u *Users) Delete(by, name string) error {
	if blank(name) {
		return protocol.Errorf(protocol.NoPermission, "header field username is missing")
	}
	return u.change(func(t rights.Users) error {
		err := mayChange(t, by, t[name])
		delete(t, name)
		return err
	})
}

// shown has the password only for a super user and for its owner. Java shows every
// password to whoever may look, which makes them a super user.
func shown(t rights.Users, by string, u *rights.User) body.User {
	w := u.User
	if by != w.Name && !isSuper(t, by) {
		w.Password = ""
	}
	return w
}

// Get returns a user.
func (u *Users) Get(by, name string) (_ body.User, found bool) {
	t := u.table()
	if t[name] == nil {
		return body.User{}, false
	}
	return shown(t, by, t[name]), true
}

// List returns the users with part in their names, in order.
func (u *Users) List(by, part string) (list []body.User) {
	t := u.table()
	for _, user := range sorted(t) {
		if passes(user.Name, part) {
			list = append(list, shown(t, by, user))
		}
	}
	return list
}

func passes(text, filter string) bool { return blank(filter) || strings.Contains(text, filter) }
