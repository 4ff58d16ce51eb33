package access

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/rights"
)

// A view is what a Guard knows at one moment.
type view struct {
	// judges has the local broker first, and at most one other for each broker name.
	judges []*judge
	// hasOpen says that some broker checks nothing, and hasCopies that some judge's tables are a copy.
	hasOpen, hasCopies bool
	// whyNoUsers is why a broker that checks nothing has listed no users for the proxy's own checks.
	whyNoUsers error
}

// A judge stands for a broker that checks its clients, or that keeps users for the proxy's
// own checks. It is never changed once it is in a view.
type judge struct {
	name   string
	checks conf.Access

	// tables returns the local broker's. Another's were copied at some time.
	tables   func() rights.Tables
	copied   rights.Tables
	copiedAt time.Time

	// locked is why the proxy cannot read the broker's rules, and so may not call it.
	locked error
	// binds says that the broker may do for the proxy what it would not do for a client. It is
	// false only for one that has refused the proxy from the start.
	binds bool
}

func (j *judge) isLocal() bool { return j.tables != nil }

func (j *judge) current() rights.Tables {
	if j.isLocal() {
		return j.tables()
	}
	return j.copied
}

// newView is called with the Guard's lock held, or before the Guard is shared.
func (g *Guard) newView() *view {
	v := new(view)
	if local := g.cfg.Local; local != nil {
		v.hasOpen = !local.Checks.ChecksAccess()
		if !v.hasOpen || g.cfg.Own.ChecksUsers() {
			v.judges = append(v.judges, &judge{name: local.BrokerName, checks: local.Checks, tables: local.Tables, binds: true})
		}
	}
	// A group's judge is the first of its members that is one, with its master in front. Those
	// that the name servers no longer list come last.
	members := slices.SortedFunc(maps.Values(g.brokers), func(a, b *broker) int {
		return cmp.Or(a.unlistedAt.Compare(b.unlistedAt), cmp.Compare(a.id, b.id), cmp.Compare(a.addr, b.addr))
	})
	places := map[string]int{}
	for _, b := range members {
		j := b.found.judge
		if j == nil {
			v.hasOpen = v.hasOpen || b.found.answered
			v.whyNoUsers = cmp.Or(v.whyNoUsers, b.found.whyNoUsers)
			continue
		}
		v.hasCopies = true
		if i, taken := places[j.name]; !taken {
			places[j.name] = len(v.judges)
			v.judges = append(v.judges, j)
		} else if first := v.judges[i]; j.binds && (!first.binds || !first.checks.ChecksAccess() && j.checks.ChecksAccess()) {
			v.judges[i] = j // as while access control is being turned on, one broker at a time
		}
	}
	return v
}

// hasMade reports whether the clients that a view admits have been put to some checks.
func (v *view) hasMade(checks *conf.Access) bool {
	return slices.ContainsFunc(v.judges, func(j *judge) bool {
		made := &j.checks
		return j.binds && made.ACLEnable == checks.ACLEnable && made.ChecksUsers() == checks.ChecksUsers() &&
			made.AuthorizationEnabled == checks.AuthorizationEnabled
	})
}
