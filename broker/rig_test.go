package broker

import (
	"log/slog"
	"maps"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// These tests cover what the conformance suite cannot reach: the passing of
// time, a failing disk and restarts. Their broker is on a fake disk, network and clock.

// keys are lines of a config file.
type keys = map[string]string

// Periods and limits that the manual states.
const (
	mirrorPeriod = 3 * time.Second
	skipHold     = 5 * time.Second
	maxAsking    = 32
)

type rig struct {
	*Broker
	*client
	t          *testing.T
	settings   keys
	holdTimers bool
	logger     *slog.Logger // of the next start
	network    *memnet.Network
	disk       *crashfs.FS
	clockError atomic.Int64 // how far the broker's clock is ahead
}

func withRig(t *testing.T, extra keys, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, network: new(memnet.Network), disk: crashfs.New(1), settings: keys{
			"brokerName": "broker-a", "brokerIP1": "127.0.0.1", "brokerIP2": "127.0.0.1", "bindAddress": "127.0.0.1",
			"storePathRootDir": "/store", "mappedFileSizeCommitLog": "1048576", "mappedFileSizeConsumeQueue": "6000",
			"maxHashSlotNum": "100", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096",
		}}
		maps.Copy(r.settings, extra)
		require.NoError(t, r.start())
		defer func() { _ = r.Close() }()
		test(t, r)
		synctest.Wait() // a goroutine of the test's may still be taking its reply
	})
}

func (r *rig) start() error {
	err := r.startIdle()
	if err == nil {
		r.work()
	}
	return err
}

// startIdle starts a broker that answers requests, and has not yet begun the work of its role.
func (r *rig) startIdle() error {
	cfg, err := conf.NewBroker(r.settings)
	require.NoError(r.t, err)
	cfg.TimerWheelPlaces = 2048 // Java's has 37 MiB
	cfg.TimerStopDequeue = r.holdTimers
	b, err := assemble(cfg, Options{Log: r.logger, Now: r.wallTime, FS: r.disk, Listen: r.network.Listen, Dial: r.network.Dial})
	if err == nil {
		r.Broker = b
		r.client = r.dial(b.Addr())
	}
	return err
}

func (r *rig) wallTime() time.Time { return time.Now().Add(time.Duration(r.clockError.Load())) }

// stepClock moves the broker's wall clock.
func (r *rig) stepClock(by time.Duration) {
	synctest.Wait()
	r.clockError.Add(int64(by))
}

// restartOn stops the broker and starts another on a disk.
func (r *rig) restartOn(disk *crashfs.FS) {
	require.NoError(r.t, r.Close())
	r.disk = disk
	require.NoError(r.t, r.start())
}

type client struct {
	t       *testing.T
	conn    *remoting.Conn
	notices chan string          // groups told to rebalance
	asked   chan *protocol.Frame // the broker's other requests
}

func (r *rig) dial(addr string) *client {
	c := &client{t: r.t, notices: make(chan string, 100), asked: make(chan *protocol.Frame, 1000)}
	var err error
	c.conn, err = remoting.Dial(r.t.Context(), addr, remoting.Config{Dial: r.network.Dial},
		remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if req.Code == protocol.NotifyConsumerIDsChanged {
				c.notices <- req.Fields.Get("consumerGroup")
			} else {
				c.asked <- req.Clone()
			}
			return protocol.NewResponse(protocol.Success, nil, nil)
		}))
	require.NoError(r.t, err)
	return c
}

func (c *client) do(req *protocol.Frame) *protocol.Frame {
	resp, err := c.conn.Call(c.t.Context(), req)
	require.NoError(c.t, err)
	return resp
}

func (c *client) ask(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := success(h, content)
	return c.do(protocol.NewRequest(code, req.Fields, req.Body))
}

// success returns a reply with a header, a JSON body, or both.
func success(h header.Header, content any) *protocol.Frame {
	resp := protocol.NewResponse(protocol.Success, nil, nil)
	if h != nil {
		resp.Fields = header.Encode(h)
	}
	if content != nil {
		resp.Body = fastjson.Marshal(content)
	}
	return resp
}

func decoded[B any](t *testing.T, resp *protocol.Frame) (b B) {
	require.NoError(t, resp.Err())
	require.NoError(t, fastjson.Unmarshal(resp.Body, &b))
	return b
}

func (c *client) createTopic(name string) *protocol.Frame {
	return c.ask(protocol.UpdateAndCreateTopic, &header.CreateTopic{Topic: name, ReadQueues: 2, WriteQueues: 2, Perm: 6, FilterType: "SINGLE_TAG"}, nil)
}

// sending returns a send to queue 0, with pairs of properties.
func sending(topic, text string, properties ...string) *protocol.Frame {
	h := header.Send{Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 4}
	for i := 0; i < len(properties); i += 2 {
		h.Properties = message.AppendProperty(h.Properties, properties[i], properties[i+1])
	}
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text))
}

func with(req *protocol.Frame, key, value string) *protocol.Frame {
	req.Fields = req.Fields.With(key, value)
	return req
}

func (c *client) send(topic, text string, properties ...string) {
	require.NoError(c.t, c.do(sending(topic, text, properties...)).Err())
}

// pulling returns a pull of queue 0 by group g, which may wait for 15 s.
func pulling(topic string, offset int64, tags string) *header.Pull {
	return &header.Pull{
		Group: "g", Topic: topic, QueueOffset: offset, MaxCount: 32, Subscription: tags,
		SysFlag: header.PullSubscribes | header.PullMayWait, WaitMillis: 15_000,
	}
}

func bodies(t *testing.T, resp *protocol.Frame) (texts []string) {
	records, err := message.DecodeAll(resp.Body)
	require.NoError(t, err)
	for _, record := range records {
		require.Equal(t, netip.MustParseAddrPort("127.0.0.1:10911"), record.StoreHost)
		texts = append(texts, string(record.Body))
	}
	return texts
}

func (c *client) read(topic string) []string {
	return bodies(c.t, c.ask(protocol.PullMessage, pulling(topic, 0, "*"), nil))
}

func (c *client) join(id string, subs ...body.SubscriptionData) {
	beat := body.Heartbeat{ClientID: id, Consumers: []body.ConsumerData{{Group: "g", MessageModel: body.Clustering, Subscriptions: subs}}}
	require.NoError(c.t, c.ask(protocol.Heartbeat, nil, &beat).Err())
}

// stored returns all of a topic's queue 0, without waiting.
func (r *rig) stored(topic string) (all []message.Record) {
	synctest.Wait()
	for {
		records, err := r.relay.Read(store.QueueID{Topic: topic}, int64(len(all)), 1000)
		require.NoError(r.t, err)
		if len(records) == 0 {
			return all
		}
		all = append(all, records...)
	}
}

func texts(records []message.Record) (all []string) {
	for _, record := range records {
		all = append(all, string(record.Body))
	}
	return all
}

func (c *client) produceAs(id string) {
	beat := body.Heartbeat{ClientID: id, Producers: []body.ProducerData{{Group: "p"}}}
	require.NoError(c.t, c.ask(protocol.Heartbeat, nil, &beat).Err())
}
