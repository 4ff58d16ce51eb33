package syncer

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

const serverAddr, expiry = "127.0.0.1:9876", 2 * time.Minute

// A rig is a Syncer, and one scripted server that is its name server, its broker and its clients.
type rig struct {
	*Syncer
	t      *testing.T
	client *remoting.Conn

	mu              sync.Mutex
	exists, refuses bool
	log             []message.Record
	held            func() // answers the pull that waits, or nil
	asked           map[protocol.Code]int
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, network := &rig{t: t, exists: true, asked: map[protocol.Code]int{}}, new(memnet.Network)
		l, err := network.Listen(serverAddr)
		require.NoError(t, err)
		server := remoting.NewServer(remoting.Config{}, remoting.Answer(r.answer))
		server.Serve(l)
		defer server.Shutdown(context.Background())
		calls := remoting.NewClient(remoting.Config{Dial: network.Dial}, nil)
		defer func() { _ = calls.Close() }()
		r.client, err = calls.Conn(t.Context(), serverAddr)
		require.NoError(t, err)
		r.Syncer = New(Config{
			Topic: "Sync", Expiry: expiry, Calls: calls, Log: slog.New(slog.DiscardHandler),
			Routes: routes.New(t.Context(), calls, func() []string { return []string{serverAddr} }),
		})
		defer r.Close()
		test(t, r)
	})
}

func (r *rig) answer(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked[req.Code]++
	switch {
	case !r.exists:
		return protocol.NewResponse(protocol.TopicNotExist, nil, nil)
	case req.Code == protocol.GetRouteInfoByTopic:
		return protocol.NewResponse(protocol.Success, nil, fastjson.Marshal(&body.Route{
			Brokers: []body.BrokerData{{BrokerName: "a", Addrs: map[int64]string{0: serverAddr}}},
			Queues:  []body.QueueData{{BrokerName: "a", ReadQueues: 1, WriteQueues: 1, Perm: body.PermReadWrite}},
		}))
	case r.refuses:
		return protocol.NewResponse(protocol.ServiceNotAvailable, nil, nil)
	case req.Code == protocol.SendMessageV2:
		r.store(bytes.Clone(req.Body))
		return protocol.NewResponse(protocol.Success, header.Encode(new(header.SendReply)), nil)
	case req.Code == protocol.SearchOffsetByTimestamp:
		return protocol.NewResponse(protocol.Success, header.Encode(new(header.Offset)), nil) // too early, as Java's may be
	case req.Code == protocol.PullMessage:
		var h header.Pull
		assert.NoError(r.t, header.Decode(req.Fields, &h))
		if h.QueueOffset < int64(len(r.log)) || h.WaitMillis == 0 {
			return r.from(h.QueueOffset)
		}
		ticket := remoting.TicketOf(req)
		r.held = func() { conn.Reply(ticket, r.from(h.QueueOffset)) }
	}
	return nil
}

func (r *rig) from(offset int64) *protocol.Frame {
	end := int64(len(r.log))
	resp := protocol.NewResponse(protocol.PullNotFound, header.Encode(&header.PullReply{NextOffset: min(offset+1, end), MaxOffset: end}), nil)
	if offset < end {
		resp.Code, resp.Body = protocol.Success, r.log[offset].AppendTo(nil)
	}
	return resp
}

func (r *rig) store(text []byte) {
	host := netip.MustParseAddrPort(serverAddr)
	r.log = append(r.log, message.Record{Topic: "Sync", Body: text, StoreTime: time.Now().UnixMilli(), BornHost: host, StoreHost: host})
	if r.held != nil {
		r.held()
		r.held = nil
	}
}

func (r *rig) change(edit func()) {
	synctest.Wait()
	r.mu.Lock()
	edit()
	r.mu.Unlock()
	synctest.Wait()
}

func (r *rig) member(id string) *Member {
	return &Member{ConsumerData: body.ConsumerData{Group: "g"}, ClientID: id, Addr: id + ":1", ProxyAddr: "127.0.0.1:8080", Conn: r.client}
}

// javaWrites stores a record that a Java proxy made some time ago.
func (r *rig) javaWrites(id string, joined bool, ago time.Duration) {
	text := encode(r.member(id), joined, time.Now().Add(-ago).UnixMilli())
	r.change(func() { r.store(bytes.Replace(text, []byte(goddardProxy), []byte("127.0.0.1%8080%8081"), 1)) })
}

func (r *rig) ids() (ids []string) {
	members, err := r.Members(r.t.Context(), "g")
	require.NoError(r.t, err)
	for _, m := range members {
		ids = append(ids, m.ClientID)
	}
	slices.Sort(ids)
	return ids
}

// written returns what Goddard has written since the last call, as in "+one -two".
func (r *rig) written(from *int) (all []string) {
	r.change(func() {
		for ; *from < len(r.log); *from++ {
			if e, err := decode(r.log[*from].Body); err == nil && e.fromGoddard {
				all = append(all, map[bool]string{true: "+", false: "-"}[e.joined]+e.member.ClientID)
			}
		}
	})
	return all
}

func (r *rig) count(code protocol.Code) (n int) {
	r.change(func() { n = r.asked[code] })
	return n
}

func TestTheFirstAnswerHasAllWhoHaveNotExpired(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.javaWrites("expired", true, 0)
		time.Sleep(expiry / 2)
		r.javaWrites("older", true, 0)
		time.Sleep(expiry/2 + time.Second)
		r.change(func() { r.store([]byte("not a record")) })
		r.javaWrites("left", false, 0)
		r.javaWrites("left", true, time.Second) // which came through another broker
		r.javaWrites("newer", true, 0)
		assert.Equal(t, []string{"newer", "older"}, r.ids())
		time.Sleep(expiry/2 + period)
		assert.Equal(t, []string{"newer"}, r.ids())
	})
}

func TestMembersHearOfChangesOnJavasProxies(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var read int
		r.Join(r.member("ours"))
		assert.Equal(t, []string{"+ours"}, r.written(&read))
		assert.Empty(t, r.ids(), "the brokers know Goddard's members")

		r.javaWrites("theirs", true, 0)
		r.javaWrites("theirs", true, 0)
		assert.Equal(t, 1, r.count(protocol.NotifyConsumerIDsChanged))
		assert.Equal(t, []string{"+ours"}, r.written(&read), "for a proxy that has just started")
		time.Sleep(expiry + period)
		assert.Equal(t, 2, r.count(protocol.NotifyConsumerIDsChanged))

		r.Close()
		assert.Equal(t, []string{"-ours"}, r.written(&read))
	})
}

func TestNewsWaitsForTheTopicAndForItsBroker(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var read int
		r.change(func() { r.exists = false })
		r.Join(r.member("one"))
		time.Sleep(time.Minute)
		assert.Empty(t, r.ids())
		assert.Zero(t, r.count(protocol.SendMessageV2))
		r.change(func() { r.exists = true })
		time.Sleep(period)
		assert.Equal(t, []string{"+one"}, r.written(&read))

		r.change(func() { r.refuses = true })
		for range 100 {
			r.Join(r.member("one"))
			synctest.Wait()
		}
		r.Leave(r.member("one"))
		r.Leave(r.member("never joined"))
		assert.Equal(t, 2, r.count(protocol.SendMessageV2))
		r.change(func() { r.refuses = false })
		time.Sleep(period)
		assert.Equal(t, []string{"-one"}, r.written(&read))
	})
}

func TestItWorksOnlyWhileItIsOfUse(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		lookups := func() int {
			before := r.count(protocol.GetRouteInfoByTopic)
			time.Sleep(time.Minute)
			return r.count(protocol.GetRouteInfoByTopic) - before
		}
		assert.Zero(t, lookups())
		r.Join(r.member("one"))
		time.Sleep(2 * expiry)
		assert.NotZero(t, lookups())
		r.Leave(r.member("one"))
		time.Sleep(expiry + period)
		assert.Zero(t, lookups())
		r.javaWrites("theirs", true, 0)
		assert.Equal(t, []string{"theirs"}, r.ids())
	})
}

func TestTheRosterIsLimited(t *testing.T) {
	var r roster
	now := time.Now()
	joining := func(i int) event {
		return event{member: &Member{}, channel: channel{Addr: fmt.Sprint(i)}, joined: true, size: 1<<20 - entryBytes}
	}
	for i := range 65 {
		_, full := r.apply(joining(i), now)
		assert.Equal(t, i == 64, full)
	}
	_, full := r.apply(joining(0), now)
	assert.False(t, full, "a member that is there stays")
	r.expire(now.Add(time.Second))
	assert.Equal(t, roster{groups: map[string]map[channel]entry{}}, r)
}

func TestAHeartbeatThatTrailsALeavingIsNoReturn(t *testing.T) {
	const left = 1_000_000
	for name, c := range map[string]struct {
		subscribed, written int64
		back                bool
	}{
		"on its way":         {left - 10, left + 44, false},
		"subscribed anew":    {left + 20, left + 44, true},
		"the next heartbeat": {left - 10, left + 30_000, true},
	} {
		member := &Member{ConsumerData: body.ConsumerData{Subscriptions: []body.SubscriptionData{{Version: c.subscribed}}}}
		leaving, beat := event{member: &Member{}, time: left}, event{member: member, joined: true, time: c.written}
		for _, read := range [][]event{{leaving, beat}, {beat, leaving}} {
			var r roster
			for _, e := range read {
				r.apply(e, time.Now())
			}
			assert.Equal(t, c.back, len(r.members("")) == 1, name)
		}
	}
}

// javasRecords are what Java's proxy wrote when a consumer joined, and when it left.
func javasRecords(t testing.TB) []string {
	text, err := os.ReadFile("testdata/java-5.5.0.jsonl")
	require.NoError(t, err)
	return slices.Collect(strings.Lines(string(text)))
}

func TestJavasRecordsAreRead(t *testing.T) {
	joined, err := decode([]byte(javasRecords(t)[0]))
	require.NoError(t, err)
	left, err := decode([]byte(javasRecords(t)[1]))
	require.NoError(t, err)
	assert.True(t, joined.joined && !left.joined && !joined.fromGoddard && joined.time < left.time)
	assert.Equal(t, joined.channel, left.channel)
	described := joined.member.Describe()
	assert.Equal(t, []body.Connection{{ClientID: "127.0.0.1@on-java", ClientAddr: "127.0.0.1:34594", Language: "JAVA", Version: 513}}, described.Connections)
	assert.Equal(t, "*", described.Subscriptions["Split"].Expression)
}

func FuzzDecode(f *testing.F) {
	for _, text := range javasRecords(f) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if e, err := decode(text); err == nil {
			again, err := decode(encode(e.member, e.joined, e.time))
			require.NoError(t, err)
			assert.Equal(t, e.joined, again.joined)
		}
	})
}
