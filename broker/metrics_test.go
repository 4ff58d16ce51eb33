package broker

import (
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func (r *rig) get(path string) (status int, text string) {
	web := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, addr string) (net.Conn, error) { return r.network.Dial(ctx, addr) },
	}}
	resp, err := web.Get("http://127.0.0.1:5557" + path)
	require.NoError(r.t, err)
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return resp.StatusCode, string(data)
}

// metric returns the values of a metric's series whose labels match a pattern.
func (r *rig) metric(name, labels string) (values []float64) {
	_, text := r.get("/metrics")
	for _, match := range regexp.MustCompile(`(?m)^`+name+`\{.*`+labels+`.*\} (\S+)$`).FindAllStringSubmatch(text, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		require.NoError(r.t, err)
		values = append(values, value)
	}
	return values
}

func TestLagOutlivesTheGroupsMembersAndARestart(t *testing.T) {
	withRig(t, keys{"metricsExporterType": "PROM"}, func(t *testing.T, r *rig) {
		for range 5 {
			r.send("t", "m")
			time.Sleep(time.Second)
		}
		pull := pulling("t", 1, "*")
		pull.MaxCount, pull.SysFlag, pull.CommitOffset = 2, pull.SysFlag|header.PullCommits, 1
		r.ask(protocol.PullMessage, pull, nil)
		lag := func() (all []float64) {
			for name := range strings.FieldsSeq("lag_messages inflight_messages ready_messages lag_latency_milliseconds queueing_latency_milliseconds") {
				all = append(all, r.metric("rocketmq_consumer_"+name, `consumer_group="g".*topic="t"`)...)
			}
			return all
		}
		assert.Equal(t, []float64{4, 2, 2, 4000, 2000}, lag())
		r.restartOn(r.disk)
		assert.Equal(t, []float64{4, 0, 4}, lag()[:3])
		require.NoError(t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "t"}, nil).Err())
		assert.Empty(t, lag())
	})
}

func TestAConflictInAGroupNamesBothMembersWhileItLasts(t *testing.T) {
	withRig(t, keys{"metricsExporterType": "PROM"}, func(t *testing.T, r *rig) {
		const name = "goddard_consumer_group_conflict"
		red, blue := body.SubscriptionData{Topic: "t", Expression: "red"}, body.SubscriptionData{Topic: "t", Expression: "blue"}
		other := r.dial(r.Addr())
		r.join("one", red)
		other.join("two", red)
		assert.Empty(t, r.metric(name, ""))

		other.join("two", blue)
		assert.Equal(t, []float64{1}, r.metric(name, `consumer_group="g",conflict="subscriptions",client_id="one",.*other_client_id="two"`))
		other.join("one", red)
		assert.Equal(t, []float64{1}, r.metric(name, `conflict="client_id",client_id="one",peer="[^"]+",other_client_id="one",other_peer="[^"]+"`))
		assert.Len(t, r.metric(name, ""), 1)

		other.conn.Abort(remoting.ErrClosed)
		time.Sleep(time.Second)
		assert.Empty(t, r.metric(name, ""))
	})
}

func TestLatencySetsLongPollsAndOneWaysApart(t *testing.T) {
	withRig(t, keys{"metricsExporterType": "PROM", "enableRequestMetrics": "false", "flushDiskType": "ASYNC_FLUSH"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.conn.Notify(sending("t", "m")))
		r.ask(protocol.PullMessage, pulling("t", 0, "*"), nil)
		r.ask(protocol.PullMessage, pulling("t", 1, "*"), nil)
		const name = "rocketmq_rpc_latency_milliseconds"
		assert.Equal(t, []float64{1}, r.metric(name+"_count", `request_code="send_message_v2",response_code="success",result="oneway"`))
		assert.Equal(t, []float64{0}, r.metric(name+"_sum", `is_long_polling="false".*request_code="pull_message"`))
		assert.Equal(t, []float64{15_000}, r.metric(name+"_sum", `is_long_polling="true".*response_code="pull_not_found"`))
		assert.Empty(t, r.metric("rocketmq_messages_in_total", ""), "it is turned off")
	})
}

func TestABrokerThatNoNameServerKnowsIsNotReady(t *testing.T) {
	withRig(t, keys{"metricsExporterType": "PROM", "namesrvAddr": "127.0.0.1:9876"}, func(t *testing.T, r *rig) {
		status, text := r.get("/readyz")
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, text, "no name server")

		listener, err := r.network.Listen("127.0.0.1:9876")
		require.NoError(t, err)
		nameServer := remoting.NewServer(remoting.Config{}, remoting.Answer(func(*remoting.Conn, *protocol.Frame) *protocol.Frame {
			return protocol.NewResponse(protocol.Success, nil, nil)
		}))
		defer nameServer.Shutdown(t.Context())
		nameServer.Serve(listener)
		time.Sleep(2 * time.Second)
		status, _ = r.get("/readyz")
		assert.Equal(t, http.StatusOK, status)
		assert.Equal(t, []float64{1}, r.metric("goddard_name_server_registered", `name_server="127.0.0.1:9876"`))
	})
}

func TestABusyHTTPPortStopsTheStartAndIsNamed(t *testing.T) {
	withRig(t, keys{"metricsExporterType": "PROM"}, func(t *testing.T, r *rig) {
		r.settings["listenPort"], r.settings["storePathRootDir"] = "20911", "/other"
		assert.ErrorContains(t, r.start(), "metricsPromExporterPort")
	})
}
