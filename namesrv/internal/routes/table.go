// Package routes is what a name server knows: which brokers are alive, and which
// queues each group of them holds. It is a state machine without I/O, clock or
// lock. A change that it refuses changes nothing.
package routes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// Limits bounds what brokers can make a table hold.
type Limits struct {
	Brokers int // in all groups
	Topics  int
	Queues  int // pairs of a topic and a group
	Mapped  int // mappings of static topics, and the logical queues in them
}

// DefaultLimits is far beyond any cluster that Java can serve.
func DefaultLimits() Limits {
	return Limits{Brokers: 10_000, Topics: 1_000_000, Queues: 4_000_000, Mapped: 1_000_000}
}

const (
	// maxName holds a POP retry topic, which is a prefix, a group and a topic.
	maxName          = 512
	maxFilterServers = 64
)

// Table is the state. Methods that only read may run at the same time.
type Table struct {
	limits Limits
	groups map[string]*group // none is empty
	topics map[string]*topic // each has queues, and only on groups that exist
	// at holds every member of every group. One address has several brokers only
	// if it registered under several names; the latest is last.
	at map[address][]*broker

	brokers, queues, mapped int // what the limits are compared with
	revision                uint64
}

type address struct{ cluster, addr string }

// group is a master and its slaves.
type group struct {
	name    string
	cluster string    // that of a member; all have the same unless misconfigured
	members []*broker // by id; no two share an id or an address
	// These are as in the latest registration.
	zone         string
	actingMaster bool
}

type broker struct {
	address
	group         *group
	id            int64
	haAddr        string
	filterServers []string
	listeners     header.Listeners

	conn    any // which registered it
	heard   time.Time
	timeout time.Duration

	version body.DataVersion
	// partial means that only single topics have come, so version may stand for
	// more topics than we have.
	partial bool
}

type topic struct {
	queues   []body.QueueData        // by broker name
	mappings map[string]body.Mapping // by broker name; they outlast their group, as in Java
}

// New returns an empty table.
func New(limits Limits) *Table {
	return &Table{limits: limits, groups: map[string]*group{}, topics: map[string]*topic{}, at: map[address][]*broker{}}
}

// Revision changes whenever a route may have. A broker's periodic registration
// leaves it alone, so routes can be cached against it.
func (t *Table) Revision() uint64 { return t.revision }

// member returns the first broker that matches. g may be nil.
func (g *group) member(match func(*broker) bool) *broker {
	if g == nil {
		return nil
	}
	if i := slices.IndexFunc(g.members, match); i >= 0 {
		return g.members[i]
	}
	return nil
}

func (g *group) hasMaster() bool { return g.members[0].id == body.MasterID }

// addrOn returns the broker's address for the clients of a listener.
func (b *broker) addrOn(listener string) string { return cmp.Or(b.listeners.Addr(listener), b.addr) }

func (g *group) addrs(listener string) map[int64]string {
	addrs := make(map[int64]string, len(g.members))
	for _, b := range g.members {
		addrs[b.id] = b.addrOn(listener)
	}
	return addrs
}

func (g *group) data(listener string) body.BrokerData {
	return body.BrokerData{Cluster: g.cluster, BrokerName: g.name, Addrs: g.addrs(listener), Zone: g.zone, EnableActingMaster: g.actingMaster}
}

func (g *group) inCluster(cluster string) bool {
	return g.member(func(b *broker) bool { return b.cluster == cluster }) != nil
}

// settleCluster keeps the group in the cluster that it was first seen in, for as
// long as a member is.
func (g *group) settleCluster() {
	if !g.inCluster(g.cluster) {
		g.cluster = g.members[0].cluster
	}
}

// find returns where a group's queues are, or belong. tp may be nil.
func (tp *topic) find(brokerName string) (int, bool) {
	if tp == nil {
		return 0, false
	}
	return slices.BinarySearchFunc(tp.queues, brokerName, func(q body.QueueData, name string) int {
		return strings.Compare(q.BrokerName, name)
	})
}

// checkText refuses what would not come back from a reply as it was sent.
func checkText(field, text string) error {
	switch {
	case len(text) > maxName:
		return fmt.Errorf("%s %.40q is longer than %d bytes", field, text, maxName)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%s %.80q holds a control character or is not UTF-8", field, text)
	}
	return nil
}

func checkName(field, name string) error {
	if name == "" {
		return errors.New(field + " is empty")
	}
	return checkText(field, name)
}

// checkKey is for a name that replies use as a map's key.
func checkKey(field, name string) error {
	if name == "@type" {
		return fmt.Errorf("%s is %q, which would make replies unreadable to Java 4.x", field, name)
	}
	return checkName(field, name)
}
