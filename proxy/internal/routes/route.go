package routes

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// AutoQueues is the most queues that an auto-created topic gets, as from Java's clients.
const AutoQueues = 4

// A Route is a name server's answer, with Queues sorted by broker name.
type Route struct {
	body.Route
	// Missing says that the topic does not exist yet, and that a send will create it.
	Missing bool
	// Writable and Readable have the Queues of the broker groups that have a master.
	Writable, Readable []body.QueueData

	fetched time.Time
}

func newRoute(answer body.Route) *Route {
	r := &Route{Route: answer, fetched: time.Now()}
	slices.SortFunc(r.Queues, byBroker)
	for _, q := range r.Queues {
		if r.Master(q.BrokerName) == "" {
			continue
		}
		if q.Perm.Has(body.PermWrite) && q.WriteQueues > 0 {
			r.Writable = append(r.Writable, q)
		}
		if q.Perm.Has(body.PermRead) && q.ReadQueues > 0 {
			r.Readable = append(r.Readable, q)
		}
	}
	if r.OrderTopicConf != "" {
		r.Writable = r.orderedQueues()
	}
	return r
}

// orderedQueues reads the name server's list for an ordered topic, such as "a:8;b:8".
func (r *Route) orderedQueues() (queues []body.QueueData) {
	for item := range strings.SplitSeq(r.OrderTopicConf, ";") {
		name, digits, _ := strings.Cut(item, ":")
		if n, err := strconv.ParseInt(digits, 10, 32); err == nil && n > 0 && r.Master(name) != "" {
			queues = append(queues, body.QueueData{BrokerName: name, WriteQueues: int32(n), Perm: body.PermWrite})
		}
	}
	slices.SortFunc(queues, byBroker)
	return queues
}

func byBroker(a, b body.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) }

// Members returns the addresses of a broker group, by broker id.
func (r *Route) Members(brokerName string) map[int64]string {
	for i := range r.Brokers {
		if r.Brokers[i].BrokerName == brokerName {
			return r.Brokers[i].Addrs
		}
	}
	return nil
}

// Master returns the address of a broker group's master, or "".
func (r *Route) Master(brokerName string) string { return r.Members(brokerName)[body.MasterID] }

// RouteOrTemplate is Route, except that a missing topic that a broker would auto-create gets
// the route that it will have. That has one broker, which every proxy chooses alike, so the
// queue of a message group is the same before and after the first send.
func (t *Table) RouteOrTemplate(ctx context.Context, topic string) (*Route, error) {
	route, err := t.Route(ctx, topic)
	if !isMissing(err) {
		return route, err
	}
	var creators []body.QueueData
	template, err := t.Route(ctx, backend.Template)
	if err == nil {
		creators = slices.DeleteFunc(slices.Clone(template.Writable), func(q body.QueueData) bool { return !q.Perm.Has(body.PermInherit) })
	}
	if len(creators) == 0 {
		return nil, t.whyMissing(ctx, topic)
	}
	q := creators[uint32(message.Hash(topic))%uint32(len(creators))]
	queues := min(q.WriteQueues, AutoQueues)
	route = newRoute(body.Route{
		Brokers: template.Brokers,
		Queues:  []body.QueueData{{BrokerName: q.BrokerName, ReadQueues: queues, WriteQueues: queues, Perm: body.PermReadWrite}},
	})
	route.Missing = true
	return route, nil
}

func (t *Table) whyMissing(ctx context.Context, topic string) error {
	t.cluster.Doubt("")
	if info, err := t.Cluster(ctx); err == nil && len(info.Brokers) == 0 {
		return protocol.Errorf(protocol.ServiceNotAvailable, "no broker is registered with the name servers")
	}
	return protocol.Errorf(protocol.TopicNotExist, "topic %s does not exist, and no broker has autoCreateTopicEnable=true", topic)
}
