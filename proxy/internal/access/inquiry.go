package access

// What a broker is asked.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A finding is what a broker's answers come to.
type finding struct {
	answered   bool
	judge      *judge // nil if the broker neither checks nor supplies users
	whyNoUsers error
}

func (f finding) trouble() string {
	switch {
	case f.whyNoUsers != nil:
		return f.whyNoUsers.Error()
	case f.judge != nil && f.judge.locked != nil:
		return f.judge.locked.Error()
	}
	return ""
}

// An inquiry is what is remembered from one questioning of a broker to the next.
type inquiry struct {
	// conn is the connection over which the settings were read, or nil if they must be read.
	conn     *remoting.Conn
	settings settings

	// users are those of the lists with this digest, which seldom change.
	users  rights.Users
	digest [2][sha256.Size]byte
}

type settings struct {
	checks        conf.Access
	name, cluster string
	// unsigned says that the broker showed them to a request without a signature.
	unsigned bool
}

// run returns an error only if the broker has not answered.
func (q *inquiry) run(g *Guard, addr string, listed listing, last finding, confirm bool) (found finding, err error) {
	ctx, cancel := context.WithTimeout(g.life, askPatience)
	defer cancel()
	for {
		conn, err := g.calls.Conn(ctx, addr)
		if err != nil {
			return finding{}, err
		}
		wasKnown := conn == q.conn
		l := line{ctx, conn, g.cfg.Own.InnerClientAuthenticationCredentials}
		if wasKnown && confirm && last.trouble() == "" {
			found, err = last, l.ping(!q.settings.unsigned)
		} else {
			found, err = q.question(g, l, addr, listed, last.judge)
		}
		if err == nil {
			return found, nil
		}
		conn.Abort(err) // it may be to a machine that has gone
		if !wasKnown || ctx.Err() != nil {
			return finding{}, err
		}
	}
}

// question reads a broker's settings, unless they are known, and copies its tables.
func (q *inquiry) question(g *Guard, line line, addr string, listed listing, last *judge) (_ finding, err error) {
	if line.conn != q.conn {
		q.conn = nil
		q.settings, err = line.settings()
		if err == nil {
			q.conn = line.conn
		}
	}
	s := &q.settings
	j := &judge{name: cmp.Or(listed.name, s.name, addr), checks: s.checks, copiedAt: time.Now(), binds: true}
	checks := err != nil || s.checks.ChecksAccess()
	suppliesUsers := g.cfg.Own.ChecksUsers() && (checks || g.cfg.Local == nil && cmp.Or(listed.cluster, s.cluster) == g.cfg.Cluster)
	if !checks && !suppliesUsers {
		return finding{answered: true}, nil
	}
	if err == nil && s.checks.ACLEnable {
		j.copied.Accounts, err = line.accounts()
	}
	if err == nil && (s.checks.ChecksUsers() || suppliesUsers) {
		err = q.copyUsers(line, g.cfg.Log)
		j.copied.Users = q.users
	}

	refusal, isRefusal := errors.AsType[*protocol.Error](err)
	switch {
	case err == nil:
		return finding{answered: true, judge: j}, nil
	case !isRefusal:
		return finding{}, err
	case !checks:
		return finding{answered: true, whyNoUsers: g.lockedOut(j.name, "keeps the users for the proxy's checks", refusal)}, nil
	}
	j.locked = g.lockedOut(j.name, "checks access", refusal)
	// The proxy may still have a connection from before, or an address on a white list.
	j.binds = last != nil && last.binds && last.checks.ChecksAccess() || s.checks.ACLEnable && s.unsigned
	return finding{answered: true, judge: j}, nil
}

// lockedOut says what an operator must do. Clients see it.
func (g *Guard) lockedOut(broker, role string, refusal *protocol.Error) error {
	where := "in rmq-proxy.json, with enableAclRpcHookForClusterMode=true"
	if g.cfg.Local != nil {
		where = "in broker.conf"
	}
	problem := "the proxy has no credentials of its own"
	if g.cfg.Own.InnerClientAuthenticationCredentials.AccessKey != "" {
		problem = "does not list its users to the proxy"
	}
	return protocol.Errorf(protocol.NoPermission,
		"the broker %.255q %s, and %s: set innerClientAuthenticationCredentials to those of a super user or an admin %s (the broker said: %.300q)",
		broker, role, problem, where, refusal.Remark)
}

// A line is a connection to a broker. An error of type *protocol.Error is the broker's refusal,
// or an answer that is of no use.
type line struct {
	ctx         context.Context
	conn        *remoting.Conn
	credentials acl.Credentials
}

func (l line) call(code protocol.Code, signed bool) (*protocol.Frame, error) {
	req := protocol.NewRequest(code, nil, nil)
	if signed && l.credentials.AccessKey != "" {
		l.credentials.Sign(req)
	}
	resp, err := l.conn.Call(l.ctx, req)
	switch {
	case err != nil:
		return nil, err
	case resp.Code == protocol.SystemBusy || resp.Code == protocol.GoAway || resp.Code == protocol.ServiceNotAvailable:
		return nil, fmt.Errorf("%s: %s", code.RequestName(), resp.Err().Error()) // which says nothing of rights
	}
	return resp, resp.Err()
}

// ping shows that the process at the other end still runs, whatever it answers.
func (l line) ping(signed bool) error {
	if resp, err := l.call(protocol.GetBrokerConfig, signed); resp == nil {
		return err
	}
	return nil
}

func (l line) settings() (s settings, err error) {
	resp, err := l.call(protocol.GetBrokerConfig, false)
	s.unsigned = err == nil
	if resp != nil && err != nil && l.credentials.AccessKey != "" {
		resp, err = l.call(protocol.GetBrokerConfig, true)
	}
	if err != nil {
		return s, err
	}
	listed := conf.ParseJavaSettings(resp.Body, resp.Version)
	s.name, s.cluster, s.checks = listed.Values["brokerName"], listed.Values["brokerClusterName"], conf.AccessOf(listed.Values)
	s.checks.ACLEnable = s.checks.ACLEnable && !listed.IgnoresACL1
	if !s.unsigned && !s.checks.ChecksAccess() { // it checks something, and does not say what
		s.checks.AuthorizationEnabled = true
	}
	return s, nil
}

func (l line) accounts() (*rights.Accounts, error) {
	resp, err := l.call(protocol.GetBrokerClusterACLConfig, true)
	if err != nil {
		return nil, err
	}
	var listed body.Accounts
	if err := decode(resp, &listed); err != nil {
		return nil, err
	}
	accounts, err := rights.NewAccounts(listed)
	if err != nil {
		return nil, protocol.Errorf(protocol.SystemError, "one of its accounts or white lists cannot be read") // clients may not learn which
	}
	return accounts, nil
}

func (q *inquiry) copyUsers(l line, log *slog.Logger) error {
	listedUsers, err := l.call(protocol.AuthListUser, true)
	if err != nil {
		return err
	}
	listedACLs, err := l.call(protocol.AuthListACL, true)
	if err != nil {
		return err
	}
	digest := [...][sha256.Size]byte{sha256.Sum256(listedUsers.Body), sha256.Sum256(listedACLs.Body)}
	if digest == q.digest {
		return nil
	}
	var users []body.User
	var acls []body.ACL
	if err := cmp.Or(decode(listedUsers, &users), decode(listedACLs, &acls)); err != nil {
		return err
	}
	if slices.ContainsFunc(users, func(u body.User) bool { return u.Password == "" }) {
		return protocol.Errorf(protocol.NoPermission, "only a super user may see passwords")
	}
	q.users, q.digest = readUsers(users, acls, log), digest
	return nil
}

// readUsers leaves out a user that it cannot read in full, since Java stores some that mean nothing.
func readUsers(users []body.User, acls []body.ACL, log *slog.Logger) rights.Users {
	table := rights.Users{}
	const unreadable = "the proxy refuses a user whose entry or policies it cannot read"
	for _, listed := range users {
		if u, err := rights.NewUser(listed); err != nil {
			log.Warn(unreadable, "user", listed.Name, "cause", err)
		} else {
			table[u.Name] = u
		}
	}
	for _, listed := range acls {
		u, err := table.Subject(listed.Subject)
		if err != nil {
			continue // it was made between the two lists, or has been deleted
		}
		table[u.Name], err = u.WithPolicies(listed.Policies)
		if err != nil {
			log.Warn(unreadable, "user", u.Name, "cause", err)
			delete(table, u.Name)
		}
	}
	return table
}

// decode reads a reply's body, which an empty list lacks.
func decode(resp *protocol.Frame, content any) error {
	if len(resp.Body) > 0 && fastjson.Unmarshal(resp.Body, content) != nil { // whose error could quote a password
		return protocol.Errorf(protocol.SystemError, "its list is not the JSON that was expected")
	}
	return nil
}
