package history

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	queues = 2
	// callTimeout outlasts a broker's wait for its replicas, so its verdict is heard.
	callTimeout = 5 * time.Second
	// figuresTimeout is for a JVM on a busy machine, which may take longer than that over its statistics.
	figuresTimeout = 30 * time.Second
)

// Consumers is a group that every broker has.
const Consumers = "TOOLS_CONSUMER"

// A Group is the replicas under test, of any implementation, and one topic on them.
type Group struct {
	Name, Topic string
	NameServer  string
	Brokers     []string // addresses
	Controllers []string
	Client      *remoting.Client
}

func (g *Group) call(ctx context.Context, addr string, code protocol.Code, fields protocol.Fields, content []byte) (*protocol.Frame, error) {
	limit := callTimeout
	if code == protocol.GetBrokerRuntimeInfo {
		limit = figuresTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	resp, err := g.Client.Call(ctx, addr, protocol.NewRequest(code, fields, content))
	if err != nil {
		return nil, err
	}
	if err := resp.Err(); err != nil {
		return resp, fmt.Errorf("%s to %s: %w", code.RequestName(), addr, err)
	}
	return resp, nil
}

func (g *Group) callJSON(ctx context.Context, addr string, code protocol.Code, fields protocol.Fields, content []byte, into any) error {
	resp, err := g.call(ctx, addr, code, fields, content)
	if err != nil {
		return err
	}
	return fastjson.Unmarshal(resp.Body, into)
}

// State returns what the first controller to answer as leader says of the group, and
// that controller's index.
func (g *Group) State(ctx context.Context) (state body.Replicas, leader int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		data body.SyncStateData
		from int
		err  error
	}
	answers := make(chan answer, len(g.Controllers))
	for i, addr := range g.Controllers {
		go func() {
			a := answer{from: i}
			a.err = g.callJSON(ctx, addr, protocol.ControllerGetSyncStateData, nil, fastjson.Marshal([]string{g.Name}), &a.data)
			answers <- a
		}()
	}
	for range g.Controllers {
		a := <-answers
		if a.err == nil {
			return a.data.Groups[g.Name], a.from, nil
		}
		err = errors.Join(err, a.err)
	}
	return state, 0, err
}

// InSync returns the state if that many brokers are alive and in sync under a master.
func (g *Group) InSync(ctx context.Context, count int) (body.Replicas, error) {
	state, _, err := g.State(ctx)
	for _, replica := range state.InSync {
		if replica.Alive {
			count--
		}
	}
	if err == nil && (count > 0 || state.MasterID == 0) {
		err = fmt.Errorf("the controller says %+v", state)
	}
	return state, err
}

// Routed returns the master that the name server gives for the topic.
func (g *Group) Routed(ctx context.Context) (string, error) {
	var route body.Route
	if err := g.callJSON(ctx, g.NameServer, protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: g.Topic}), nil, &route); err != nil {
		return "", err
	}
	for _, group := range route.Brokers {
		if master := group.Addrs[body.MasterID]; group.BrokerName == g.Name && master != "" {
			return master, nil
		}
	}
	return "", fmt.Errorf("the route has no master: %+v", route.Brokers)
}

// CreateTopic makes the topic on a master. Slaves copy it in their own time.
func (g *Group) CreateTopic(ctx context.Context, master string) error {
	count := strconv.Itoa(queues)
	_, err := g.call(ctx, master, protocol.UpdateAndCreateTopic, protocol.Fields{}.With("topic", g.Topic).With("defaultTopic", "TBW102").
		With("readQueueNums", count).With("writeQueueNums", count).With("perm", "6").
		With("topicFilterType", "SINGLE_TAG").With("topicSysFlag", "0").With("order", "false"), nil)
	return err
}

// pull returns the messages that a broker shows from a place on. With wait, the broker
// may hold it until there are some.
func (g *Group) pull(ctx context.Context, broker string, from Place, wait time.Duration) (events []Event, err error) {
	h := header.Pull{
		Group: Consumers, Topic: g.Topic, Queue: from.Queue, QueueOffset: from.Offset, MaxCount: 32,
		SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG", WaitMillis: wait.Milliseconds(),
	}
	if wait > 0 {
		h.SysFlag |= header.PullMayWait
	}
	resp, err := g.call(ctx, broker, protocol.PullMessage, header.Encode(&h), nil)
	// A slave that has nothing says to retry, at the master.
	if resp != nil && (resp.Code == protocol.PullNotFound || resp.Code == protocol.PullRetryImmediately) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for rest := resp.Body; len(rest) > 0; {
		view, err := message.Parse(rest)
		if err != nil { // which no fault excuses, so the checker gets it as a message never sent
			return append(events, Event{from, "unreadable: " + err.Error(), broker, time.Now()}), nil //nolint:nilerr // as above
		}
		events = append(events, Event{Place{from.Queue, view.QueueOffset()}, string(view.Body()), broker, time.Now()})
		rest = rest[len(view):]
	}
	return events, nil
}

// Read returns all that each broker shows of the topic.
func (g *Group) Read(ctx context.Context) (map[string]Contents, error) {
	replicas := map[string]Contents{}
	for _, broker := range g.Brokers {
		replicas[broker] = Contents{}
		for at := (Place{}); at.Queue < queues; {
			events, err := g.pull(ctx, broker, at, 0)
			if err != nil {
				return nil, err
			}
			for _, e := range events {
				replicas[broker][e.Place] = e.Body
			}
			if at.Offset += int64(len(events)); len(events) == 0 {
				at = Place{Queue: at.Queue + 1}
			}
		}
	}
	return replicas, nil
}
