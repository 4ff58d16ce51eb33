package broker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const nameServerA, nameServerB = "127.0.0.1:9876", "127.0.0.1:9877"

// nameServer is a mock that keeps what it is sent, and answers after a delay.
type nameServer struct {
	*remoting.Server
	requests chan *protocol.Frame
}

func (r *rig) nameServer(addr string, delay time.Duration, ordered map[string]string) *nameServer {
	n := &nameServer{requests: make(chan *protocol.Frame, 1000)}
	n.Server = remoting.NewServer(remoting.Config{}, remoting.Answer(func(c *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		// By these a master looks for its slaves, and asks whether a change alone would do.
		if req.Code != protocol.GetBrokerMemberGroup && req.Code != protocol.GetNamesrvConfig {
			n.requests <- req.Clone()
		}
		select {
		case <-time.After(delay):
		case <-c.Done():
		}
		resp := success(&header.QueryDataVersionReply{}, &body.KVTable{Table: ordered})
		return resp
	}))
	l, err := r.network.Listen(addr)
	require.NoError(r.t, err)
	n.Serve(l)
	r.t.Cleanup(n.stop)
	return n
}

func (n *nameServer) stop() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	n.Shutdown(ctx)
}

// topics returns those of the next request, which must have come already.
func (n *nameServer) topics(t *testing.T) map[string]body.TopicConfig {
	require.NotEmpty(t, n.requests)
	req := <-n.requests
	var h header.RegisterBroker
	require.NoError(t, header.Decode(req.Fields, &h))
	require.Equal(t, "127.0.0.1:10911", h.BrokerAddr)
	reg, err := body.DecodeRegistration(req.Body, h.BodyCRC32, req.Version)
	require.NoError(t, err)
	return reg.Table.Topics
}

func TestABrokerRegistersWhenANameServerAppearsOrReturnsAndWhenTopicsChange(t *testing.T) {
	withRig(t, keys{"namesrvAddr": nameServerA + ";" + nameServerB}, func(t *testing.T, r *rig) {
		time.Sleep(time.Minute)
		for _, topic := range []string{"first", "second"} {
			n := r.nameServer(nameServerA, 0, nil)
			time.Sleep(lastRetryAndABit)
			assert.Contains(t, n.topics(t), "TBW102")
			began := time.Now()
			r.send(topic, "m")
			assert.Contains(t, n.topics(t), topic)
			assert.Zero(t, time.Since(began), "the name server that is down delays nothing")
			time.Sleep(31 * time.Second)
			assert.Len(t, n.requests, 1)
			n.stop()
		}
	})
}

const lastRetryAndABit = 1100 * time.Millisecond

func TestAHungNameServerDelaysNeitherAnotherNorAClientForLong(t *testing.T) {
	withRig(t, keys{"namesrvAddr": nameServerA + ";" + nameServerB}, func(t *testing.T, r *rig) {
		r.nameServer(nameServerA, time.Hour, nil)
		live := r.nameServer(nameServerB, 0, nil)
		r.restartOn(r.disk)
		for synctest.Wait(); len(live.requests) > 0; {
			<-live.requests
		}
		began := time.Now()
		r.send("t", "m")
		assert.Less(t, time.Since(began), 2*time.Second)
		assert.Contains(t, live.topics(t), "t")
		require.NoError(t, r.Close())
		assert.Equal(t, protocol.UnregisterBroker, (<-live.requests).Code)
	})
}

func TestRegistrationFollowsTheSettingsAndTakesOrderTopics(t *testing.T) {
	withRig(t, keys{
		"namesrvAddr": nameServerA, "brokerPermission": "4", "compressedRegister": "true", "forceRegister": "false",
	}, func(t *testing.T, r *rig) {
		r.send("t", "m")
		n := r.nameServer(nameServerA, 0, map[string]string{"t": "broker-a:4", "absent": "broker-b:4"})
		time.Sleep(lastRetryAndABit)
		assert.Equal(t, body.PermRead, n.topics(t)["t"].Perm)
		n.topics(t) // again, since t has become an order topic
		assert.Equal(t, protocol.NoPermission, r.do(sending("t", "m")).Code)
		assert.Equal(t, protocol.QueryDataVersion, (<-n.requests).Code)
	})
}
