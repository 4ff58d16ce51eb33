package survival

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	pace = 250 * time.Millisecond
	// routePeriod is how often the official clients ask for routes.
	routePeriod = 30 * time.Second
)

// A send is one try, and its outcome.
type send struct {
	text  string
	ended time.Time
	err   error
}

// A producer sends steadily and never retries. It asks for its route every routePeriod,
// and after a failure.
type producer struct {
	stop func()

	mu    sync.Mutex
	sends []send
}

func (c *cluster) startProducer() *producer {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	p := &producer{stop: func() {
		cancel()
		running.Wait()
	}}
	c.t.Cleanup(p.stop)
	running.Go(func() {
		h := header.Send{Topic: []byte(topic), DefaultTopic: []byte("TBW102")}
		var master string
		var routed time.Time
		for n := 0; ctx.Err() == nil; n++ {
			if time.Since(routed) >= routePeriod {
				master, routed = c.routedMaster(), time.Now()
			}
			text := strconv.Itoa(n)
			_, err := c.call(master, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text)))
			if err != nil {
				routed = time.Time{}
			}
			p.mu.Lock()
			p.sends = append(p.sends, send{text, time.Now(), err})
			p.mu.Unlock()
			time.Sleep(pace)
		}
	})
	return p
}

// since returns the sends that have ended at or after a time.
func (p *producer) since(from time.Time) (acknowledged, failed []send) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sends {
		switch {
		case s.ended.Before(from):
		case s.err == nil:
			acknowledged = append(acknowledged, s)
		default:
			failed = append(failed, s)
		}
	}
	return acknowledged, failed
}

// flowsSince reports whether there have been sends since a time, and none has failed.
func (p *producer) flowsSince(from time.Time) bool {
	acknowledged, failed := p.since(from)
	return len(acknowledged) > 0 && len(failed) == 0
}

// missingFrom returns the sends whose messages a broker does not serve.
func (c *cluster) missingFrom(addr string, sends []send) []send {
	served := map[string]bool{}
	h := header.Pull{Group: "TOOLS_CONSUMER", Topic: topic, MaxCount: 32, SysFlag: header.PullSubscribes, Subscription: "*"}
	for {
		resp, err := c.ask(addr, protocol.PullMessage, &h)
		if resp != nil && (resp.Code == protocol.PullNotFound || resp.Code == protocol.PullRetryImmediately) {
			return slices.DeleteFunc(slices.Clone(sends), func(s send) bool { return served[s.text] })
		}
		require.NoError(c.t, err)
		records, err := message.DecodeAll(resp.Body)
		require.NoError(c.t, err)
		for _, r := range records {
			served[string(r.Body)], h.QueueOffset = true, r.QueueOffset+1
		}
	}
}
