package replay

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// A presence is what one name server's replies show of one master. Between two replies
// that list the master, the name server is taken to have been without it only if
// something in that time shows as much.
type presence struct {
	// listed are the queries whose replies had it, in order.
	listed []*exchange
	// unlisted are the events of those whose replies would have had it, if it were registered.
	unlisted []int64
	// awaited holds the queries that came between a topic's creation and its registration.
	awaited map[*exchange]bool
}

type presenceKey struct{ nameServer, master *server }

// A stopping broker unregisters up to stopTime before its connections end. One that is
// running registers again within registerTime.
const stopTime, registerTime = 45 * time.Second, time.Minute

func (s *script) presenceOf(nameServer, master *server) *presence {
	key := presenceKey{nameServer, master}
	if s.presences[key] == nil {
		s.presences[key] = &presence{awaited: map[*exchange]bool{}}
	}
	return s.presences[key]
}

// findPresences notes a master as unlisted in a table of the cluster that lacks it, and in
// a route that lacks it although another has it, with no request to account for the change.
func (s *script) findPresences() {
	if s.registers || len(s.servers) > 2*maxServers {
		return
	}
	type routeKey struct {
		presenceKey
		topic string
	}
	routed, lacking, deleted := map[routeKey]bool{}, map[routeKey][]*exchange{}, map[string]bool{}
	for _, x := range s.exchanges {
		code := x.code()
		if code == protocol.DeleteTopicInBroker || code == protocol.DeleteTopicInNamesrv {
			deleted[x.topic] = true
		}
		isRoute := code == protocol.GetRouteInfoByTopic && x.field("__ZONE_MODE") == "" && (x.succeeded() || x.answered(protocol.TopicNotExist))
		if !isRoute && (code != protocol.GetBrokerClusterInfo || !x.succeeded()) {
			continue
		}
		groups := x.listedBrokers()
		for _, b := range s.servers {
			if !b.isMaster() {
				continue
			}
			seen, key := s.presenceOf(x.conn.server, b), routeKey{presenceKey{x.conn.server, b}, x.topic}
			i := slices.IndexFunc(groups, func(group body.BrokerData) bool { return group.BrokerName == b.name })
			switch {
			case i >= 0 && groups[i].Addrs[body.MasterID] != "":
				seen.listed = append(seen.listed, x)
				for _, earlier := range lacking[key] {
					seen.explain(earlier, x, b.topics[x.topic])
				}
				routed[key], lacking[key] = true, nil
			case i >= 0, !isRoute, routed[key] && !deleted[x.topic]:
				seen.unlisted = append(seen.unlisted, x.first)
			case !deleted[x.topic]:
				lacking[key] = append(lacking[key], x)
			}
		}
	}
	for _, seen := range s.presences {
		slices.Sort(seen.unlisted)
	}
}

// explain accounts for a route that lacked the master, by the next one that had it. A busy
// Java broker can take much longer than lag to register a new topic.
func (p *presence) explain(lacking, listing *exchange, topic *history) {
	switch {
	case topic == nil:
	case topic.origin == inherited:
		p.unlisted = append(p.unlisted, lacking.first)
	case topic.maker != nil && topic.maker.first < lacking.first && listing.began.Sub(topic.maker.ended) < registerTime:
		p.awaited[lacking] = true
	}
}

// wasUnregistered reports whether the capture shows that a query's name server was without a master.
func (s *script) wasUnregistered(x *exchange, b *server) bool {
	if slices.ContainsFunc(b.away, func(away period) bool {
		return away.from.Before(away.to) && !x.ended.Before(away.from) && !x.began.After(away.to)
	}) {
		return true
	}
	seen := s.presenceOf(x.conn.server, b)
	next := sort.Search(len(seen.listed), func(i int) bool { return seen.listed[i].first >= x.first })
	from, to := int64(0), int64(math.MaxInt64)
	if next > 0 {
		from = seen.listed[next-1].first
	}
	if next < len(seen.listed) {
		to = seen.listed[next].first
	}
	if to == x.first {
		return false
	}
	if i, _ := slices.BinarySearch(seen.unlisted, from); i < len(seen.unlisted) && seen.unlisted[i] < to {
		return true
	}
	// Replies may list a broker for a while after it has died.
	for _, down := range []*server{b, x.conn.server} {
		if down.mayBeUnregisteredAt(x.began) && (next == 0 || seen.listed[next-1].began.Before(down.lastReturn(x.began.Add(stopTime)))) {
			return true
		}
	}
	return false
}

// outageBy returns the server's latest one up to a time, or nil.
func (s *server) outageBy(at time.Time) *outage {
	if i := sort.Search(len(s.outages), func(i int) bool { return s.outages[i].at.After(at) }); i > 0 {
		return &s.outages[i-1]
	}
	return nil
}

// mayBeUnregisteredAt reports whether an outage of a broker or a name server can have changed the routes at a time.
func (s *server) mayBeUnregisteredAt(at time.Time) bool {
	o := s.outageBy(at.Add(stopTime))
	return o != nil && at.Before(o.resumed.Add(registerTime))
}

// lastReturn is when the server answered again after its latest outage up to a time.
func (s *server) lastReturn(by time.Time) time.Time { return s.outageBy(by).resumed }

var (
	listedMaster = regexp.MustCompile(`^body/(?:brokerDatas|queueDatas|brokerAddrTable|clusterAddrTable/[^/]+)/([^/]+)(?:/brokerAddrs/0)?$`)
	// laterTopic matches the system topics that older releases lack, or make only on first use.
	laterTopic = regexp.MustCompile(`^(RMQ_SYS_|rmq_sys_)`)
)

// mastersBehind returns the masters that put a value in the replay's reply to a name server's query.
func (p *player) mastersBehind(d mismatch) (masters []*server, topic string) {
	has := func(*server) bool { return false }
	listed, isTopic := strings.CutPrefix(d.Path, "body/topicList/")
	cluster, isCluster := strings.CutPrefix(d.Path, "body/clusterAddrTable/")
	switch name := listedMaster.FindStringSubmatch(d.Path); {
	case name != nil:
		topic, has = d.topic, func(b *server) bool { return b.name == name[1] }
	case isTopic:
		topic, has = listed, func(b *server) bool { return b.builtin[listed] || b.topics[listed] != nil }
	case isCluster:
		has = func(b *server) bool { return b.cluster == cluster }
	case d.Path == "code":
		var route body.Route
		_ = fastjson.Unmarshal(d.got.Body, &route)
		topic, has = d.topic, func(b *server) bool {
			return slices.ContainsFunc(route.Brokers, func(group body.BrokerData) bool { return group.BrokerName == b.name })
		}
	}
	return slices.DeleteFunc(slices.Clone(p.servers), func(b *server) bool { return !b.isMaster() || !has(b) }), topic
}

// absence covers what the replay's name server has from masters that the captured one was without.
func (p *player) absence(d mismatch) (cause Cause, reason string) {
	if p.registers || !isRouteQuery(d.code()) || !d.captureLacks() {
		return "", ""
	}
	masters, topic := p.mastersBehind(d)
	for _, b := range masters {
		switch {
		case p.wasUnregistered(d.exchange, b):
			cause, reason = Outage, fmt.Sprintf("%s was not registered then, and the replay's servers run throughout", b)
		case p.presenceOf(d.conn.server, b).awaited[d.exchange]:
			cause, reason = Race, fmt.Sprintf("it raced with the registration that follows %s", b.topics[d.topic].maker)
		case b.builtin[topic] && laterTopic.MatchString(topic) && len(b.releases) > 0 && b.releaseAt(d.began) < protocol.V5_5_0:
			cause, reason = Layout, fmt.Sprintf("%s is of an older release than the replay's, with fewer system topics", b)
		default:
			return "", ""
		}
	}
	return cause, reason
}

// isActingMaster reports whether a route lacks only the write bit, and names a slave as the master.
func (p *player) isActingMaster(d mismatch) bool {
	name, isPerm := strings.CutSuffix(strings.TrimPrefix(d.Path, "body/queueDatas/"), "/perm")
	got, _ := strconv.Atoi(d.Got)
	slaves := p.findBroker(name, true)
	if !isPerm || slaves == nil || d.Want != strconv.Itoa(got&^int(body.PermWrite)) {
		return false
	}
	return slices.ContainsFunc(d.listedBrokers(), func(group body.BrokerData) bool {
		return group.BrokerName == name && slices.Contains(slaves.addrs, goAddress(group.Addrs[body.MasterID]))
	})
}

// hasOnlySlaves reports whether the replay lacks a value that comes from groups whose masters
// were down throughout the capture, and so have no stand-in.
func (p *player) hasOnlySlaves(d mismatch) bool {
	name := listedMaster.FindStringSubmatch(d.Path)
	groups := slices.DeleteFunc(d.listedBrokers(), func(group body.BrokerData) bool {
		return d.Path != "code" && d.Path != "body/clusterAddrTable/"+group.Cluster && (name == nil || name[1] != group.BrokerName)
	})
	return d.replayLacks() && len(groups) > 0 &&
		!slices.ContainsFunc(groups, func(group body.BrokerData) bool { return p.findBroker(group.BrokerName, false) != nil })
}

// defaultExpiry is how long a server keeps a silent client, or a broker that has asked for no other time.
const defaultExpiry = 2 * time.Minute

// expired finds a replayed registration that had time to expire in the capture.
func (p *player) expired(d mismatch) string {
	if !p.registers || p.opts.Pace || !isRouteQuery(d.code()) || !d.captureLacks() {
		return ""
	}
	for _, heard := range p.lastHeard {
		name, timeout := heard.field("brokerName"), defaultExpiry
		if millis, ok := number(heard.request.Frame, "heartbeatTimeoutMillis"); ok {
			timeout = time.Duration(min(millis, defaultExpiry.Milliseconds())) * time.Millisecond
		}
		isMeant := d.names(name) || d.Path == "code" && strings.Contains(string(d.got.Body), strconv.Quote(name))
		if heard.conn.server == d.conn.server && isMeant && d.ended.Sub(heard.began) > timeout {
			return "a registration had time to expire, which it has only at the captured pace"
		}
	}
	return ""
}
