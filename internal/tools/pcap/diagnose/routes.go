package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// passingFault is how long a route may be wrong, if it is put right, before that is a cause.
const passingFault = 10 * time.Second

// routes finds topics that have no route, or one that cannot serve their clients.
type routes struct {
	servers *servers
	topics  *table[string, topic]
	// watching says that a send may clear or show a finding. Sends are not looked at otherwise.
	watching bool
}

type topic struct {
	routed     mark           // its last route
	master     netip.AddrPort // the first in that route
	madeBySend bool
	subscribed bool

	missing, unwritable, unreadable, unread routeFault
	// narrow has the brokers with more write queues than read queues, and their read queues.
	narrow []narrowBroker
}

type narrowBroker struct {
	address    netip.AddrPort
	readQueues int32
}

// A routeFault is the replies that showed one thing to be wrong with a topic.
type routeFault struct {
	first, last mark
	count       int
	by          netip.AddrPort
	detail      string
	noMaster    bool
	clients     sample[netip.Addr]
}

func newRoutes(s *servers, l *losses) *routes {
	return &routes{servers: s, topics: newTable[string, topic](l, "topics")}
}

// isOwn reports whether clients and brokers ask for a topic whether or not it exists or takes sends.
func isOwn(name string) bool {
	return name == "TBW102" || strings.HasPrefix(name, message.RetryPrefix) || strings.HasPrefix(name, "rmq_sys_")
}

func (f *routeFault) add(e *capture.Event, detail string) {
	f.count++
	if f.count == 1 {
		f.first, f.by, f.detail = at(e), e.Conn.Server, traffic.Clip(detail)
	}
	f.last = at(e)
	if len(f.clients.values) <= maxNamed { // each topic may have such a list
		f.clients.add(e.Conn.Client.Addr())
	}
}

// mend forgets a fault that has ended, unless it lasted.
func (f *routeFault) mend() {
	if f.last.time.Sub(f.first.time) < passingFault {
		*f = routeFault{}
	}
}

func (f *routeFault) askers() string {
	hosts := f.clients
	hosts.more = len(hosts.values) > maxNamed
	return hosts.list(netip.Addr.String)
}

func (r *routes) subscribed(beat *body.Heartbeat) {
	for _, c := range beat.Consumers {
		for _, s := range c.Subscriptions {
			if !isOwn(s.Topic) {
				r.topics.use(traffic.Clip(s.Topic)).subscribed = true
			}
		}
	}
}

// deleted clears a topic that someone only looked at on its way out.
func (r *routes) deleted(e *capture.Event) {
	if t := r.topics.peek(text(e.Frame, "topic")); t != nil {
		t.unwritable.mend()
		t.unreadable.mend()
	}
}

func (r *routes) answered(e *capture.Event) {
	r.servers.at(e.Conn.Server).isNameServer = true
	var route body.Route
	found := e.Frame.Code == protocol.Success && traffic.Unmarshal(e.Frame, &route)
	if found {
		r.servers.routed(e, route.Brokers)
	}
	name := text(e.Request.Frame, "topic")
	if isOwn(name) {
		return
	}
	t := r.topics.use(name)
	// A broker that is away takes its routes with it, and is the cause itself.
	masterIsAway := t.master.IsValid() && r.servers.isAway(r.servers.at(t.master), e.Time)
	switch {
	case e.Frame.Code == protocol.Success:
		t.missing = routeFault{}
		if found {
			r.judge(e, name, t, &route, masterIsAway)
		}
	case e.Frame.Code == protocol.TopicNotExist && !t.madeBySend && !masterIsAway:
		r.watching = true
		t.missing.add(e, "")
	}
}

// answeredByProxy takes the status of a gRPC client's request for a route.
func (r *routes) answeredByProxy(e *capture.Event, name string, code messaging.Code) {
	if isOwn(name) {
		return
	}
	switch t := r.topics.use(name); code {
	case messaging.Code_OK:
		t.missing, t.routed = routeFault{}, at(e)
	case messaging.Code_TOPIC_NOT_FOUND:
		t.missing.add(e, "")
	}
}

func (r *routes) judge(e *capture.Event, name string, t *topic, route *body.Route, masterIsAway bool) {
	masters := map[string]netip.AddrPort{}
	for _, b := range route.Brokers {
		if address, ok := b.Addrs[0]; ok {
			masters[b.BrokerName] = parseAddress(address)
		}
	}
	var writable, readable bool
	var queues []string
	t.routed, t.narrow = at(e), nil
	for _, q := range route.Queues {
		master, hasMaster := masters[q.BrokerName]
		takesSends := hasMaster && q.Perm.Has(body.PermWrite) && q.WriteQueues > 0
		if hasMaster && (takesSends && !writable || !t.master.IsValid()) {
			t.master = master
		}
		writable = writable || takesSends
		readable = readable || q.Perm.Has(body.PermRead) && q.ReadQueues > 0
		if takesSends && q.ReadQueues > 0 && q.WriteQueues > q.ReadQueues && len(t.narrow) < maxNamed {
			t.narrow, r.watching = append(t.narrow, narrowBroker{master, q.ReadQueues}), true
		}
		if len(queues) < maxNamed {
			queues = append(queues, fmt.Sprintf("%s:%dr/%dw/%s", q.BrokerName, q.ReadQueues, q.WriteQueues, q.Perm))
		}
	}
	// Only the broker writes dead letters, and a route without queues is another matter.
	if writable || len(queues) == 0 || strings.HasPrefix(name, message.DeadLetterPrefix) {
		t.unwritable.mend()
	} else if !masterIsAway {
		t.unwritable.add(e, strings.Join(queues, ","))
		t.unwritable.noMaster = len(masters) == 0
	}
	if readable || len(queues) == 0 {
		t.unreadable.mend()
	} else {
		t.unreadable.add(e, strings.Join(queues, ","))
	}
}

func (r *routes) sent(e *capture.Event) {
	if !r.watching || !traffic.IsStored(e.Frame) {
		return
	}
	t := r.topics.peek(string(traffic.Field(e.Request.Frame, "topic")))
	if t == nil {
		return
	}
	// A topic that its first send creates has no route until then, and that is no trouble.
	if t.missing.count > 0 {
		t.missing, t.madeBySend = routeFault{}, true
	}
	i := slices.IndexFunc(t.narrow, func(b narrowBroker) bool { return b.address == e.Conn.Server || b.address == above(e.Conn.Server) })
	if queue := traffic.Number(e.Frame, "queueId"); i >= 0 && queue >= int64(t.narrow[i].readQueues) {
		t.unread.add(e, fmt.Sprintf("The route in #%d gives consumers only %s on %s, and #%d acknowledges a message in queue %d.",
			t.routed.frame, display.Plural(int(t.narrow[i].readQueues), "queue"), t.narrow[i].address, e.Number, queue))
	}
}

func (r *routes) causes() (causes []cause.Cause) {
	for name, t := range r.topics.all() {
		name = display.Word(name)
		if f := &t.missing; f.count > 0 {
			teller, earlier := "name server", ""
			if r.servers.at(f.by).isProxy {
				teller = "proxy"
			}
			if t.routed.isSet() {
				earlier = fmt.Sprintf(" It still had one in #%d.", t.routed.frame)
			}
			causes = append(causes, with(cause.MissingRoute(name), f.count, []int64{f.first.frame},
				"The %s at %s tells %s that it has none, and no later route or send shows that the topic exists.%s", teller, f.by, f.askers(), earlier))
		}
		if f := &t.unwritable; f.count > 0 {
			c, lack := cause.ReadOnly(name), "no master has both write queues and the permission W"
			if f.noMaster {
				c, lack = cause.NoMaster(name), "it names no master"
			}
			causes = append(causes, f.about(c, lack))
		}
		if f := &t.unreadable; f.count > 0 && t.subscribed {
			causes = append(causes, f.about(cause.WriteOnly(name), "no broker has both read queues and the permission R"))
		}
		if f := &t.unread; f.count > 0 {
			causes = append(causes, with(cause.WrittenButNotRead(name), f.count, []int64{f.first.frame}, "%s", f.detail))
		}
	}
	return causes
}

func (f *routeFault) about(c cause.Cause, lack string) cause.Cause {
	return with(c, f.count, []int64{f.first.frame, f.last.frame},
		"The name server at %s gives %s a route with the queues %s, and %s.", f.by, f.askers(), display.Word(f.detail), lack)
}
