package inspect

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const proxy = "10.0.0.1:8081"

func stepsOf(t *testing.T, open source, message string) (steps []string) {
	for _, o := range open.objects(t, Criteria{Messages: []string{message}}) {
		if o.Step != "" {
			steps = append(steps, o.Step+" "+o.Protocol)
		}
	}
	return steps
}

func TestAMessageIsFollowedAcrossBothProtocols(t *testing.T) {
	open := recorded("grpc")
	for key, want := range map[string][]string{
		"order-1": {"sent gRPC", "stored gRPC", "delivered remoting", "delivered gRPC", "acknowledged gRPC", "acknowledged remoting"},
		"order-2": {"sent remoting", "stored remoting", "delivered remoting", "delivered gRPC", "put off gRPC", "redelivered gRPC", "acknowledged gRPC", "acknowledged remoting"},
		"order-4": {"sent gRPC", "stored gRPC", "rolled back gRPC"},
		"order-5": {"sent gRPC", "stored gRPC", "checked back gRPC", "committed gRPC", "delivered remoting", "delivered gRPC", "acknowledged gRPC", "acknowledged remoting"},
		"order-6": {"sent gRPC", "stored gRPC", "recalled gRPC"},
		"step-1":  {"sent gRPC", "stored gRPC", "delivered gRPC", "sent back gRPC", "dead letter gRPC"},
	} {
		assert.ElementsMatch(t, want, stepsOf(t, open, key), key)
	}

	pull := open.objects(t, Criteria{Messages: []string{"order-1"}, Codes: []string{"PULL_MESSAGE"}})[1]
	for _, id := range []any{dig(pull.Body, 0, "offsetMsgId"), dig(pull.Body, 0, "properties", "UNIQ_KEY")} {
		assert.Equal(t, stepsOf(t, open, "order-1"), stepsOf(t, open, id.(string)))
	}
}

func TestAnOffsetIDIsFoundInAReceiptHandle(t *testing.T) {
	c := synth.New()
	g := c.Dial(client, proxy).GRPC()
	m := synth.Order("order-1", "")
	g.Invoke("SendMessage", synth.Send(m), synth.Sent(messaging.Code_MESSAGE_BODY_TOO_LARGE, ""))
	g.Invoke("SendMessage", synth.Send(m), synth.Sent(messaging.Code_HA_NOT_AVAILABLE, ""))
	m.SystemProperties.StoreHost, m.SystemProperties.ReceiptHandle = broker, new(messaging.Handle{Broker: "a", LogOffset: 0x1234}.String())
	g.Invoke("ReceiveMessage", synth.Receive(), synth.Received(m)...)
	assert.Equal(t, []string{"sent gRPC", "refused gRPC", "sent gRPC", "stored gRPC", "delivered gRPC"}, stepsOf(t, madeUp(c), "0A00000100002A9F0000000000001234"))
}

func TestFiltersSelectCalls(t *testing.T) {
	names := func(criteria Criteria) (all []string) {
		criteria.Addresses = []string{":8081"}
		for _, o := range recorded("grpc").objects(t, criteria) {
			all = append(all, o.Name)
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	assert.Equal(t, []string{"OK", "SendMessage"}, names(Criteria{Codes: []string{"sendmessage"}}))
	assert.Equal(t, []string{"MESSAGE_NOT_FOUND", "ReceiveMessage"}, names(Criteria{Codes: []string{"MESSAGE_NOT_FOUND", "GRPC_UNAVAILABLE"}}))
	assert.Equal(t, []string{"MESSAGE_NOT_FOUND", "ReceiveMessage"}, names(Criteria{SlowerThan: 4 * time.Second}))
	assert.Equal(t, []string{"QueryRoute", "TOPIC_NOT_FOUND"}, names(Criteria{Errors: true}))
	assert.Equal(t, []string{"OK", "QueryRoute", "RecallMessage", "SendMessage"}, names(Criteria{Topics: []string{"later"}}))
	ofShipping := []string{"AckMessage", "ForwardMessageToDeadLetterQueue", "Heartbeat", "OK", "QueryAssignment", "ReceiveMessage", "Telemetry"}
	assert.Equal(t, ofShipping, names(Criteria{Groups: []string{"shipping"}}))
	assert.ElementsMatch(t, append(ofShipping, "QueryRoute"), names(Criteria{Clients: []string{"@2@"}}))
}

func TestCallsAsJSON(t *testing.T) {
	all := recorded("grpc").objects(t, Criteria{Messages: []string{"order-2"}, Codes: []string{"ReceiveMessage"}})
	request, reply := all[2], all[3]
	assert.Equal(t, [3]string{"ReceiveMessage", "orders", "billing"}, [3]string{request.Name, request.Topic, request.Group})
	assert.Equal(t, request.ExtFields[messaging.ClientIDKey], reply.Client)
	assert.Equal(t, "30s", dig(request.Body, 0, "invisibleDuration"))
	assert.Equal(t, [4]string{"OK", "orders", "billing", "protobuf"}, [4]string{reply.Name, reply.Topic, reply.Group, reply.BodyFormat})
	assert.Equal(t, "OK", dig(reply.Body, 0, "status", "code"))
	m := dig(reply.Body, 1, "message")
	assert.EqualValues(t, 2, dig(m, "systemProperties", "deliveryAttempt"))
	assert.Equal(t, "zlib", dig(m, "compression"), "which Java's proxy calls GZIP")
	assert.Equal(t, strings.Repeat("by remoting ", 500), dig(m, "body"))
}

func TestSecretsInCallsAreMasked(t *testing.T) {
	for _, secret := range []string{"not-a-token", "Signature="} {
		assert.NotContains(t, recorded("grpc").everything(t, &Printer{}), secret)
		assert.Contains(t, recorded("grpc").everything(t, &Printer{Secrets: true}), secret)
	}
	assert.Contains(t, recorded("grpc").everything(t, &Printer{}), " user=shop")

	// A capture that lacks a header's name cannot tell that its value is a secret.
	c := synth.New()
	g := c.Dial(client, proxy).GRPC()
	m := synth.Order("a", "")
	m.UserProperties = map[string]string{"password": "hunter2"}
	var late int
	for _, token := range []string{"first", "hunter2", "hunter2", "hunter2"} {
		g.Metadata = []string{"x-mq-session-token", token}
		g.Invoke("SendMessage", synth.Send(m), synth.Sent(messaging.Code_UNAUTHORIZED, "secretKey=hunter2"))
		if late == 0 {
			late = len(c.Packets)
		}
	}
	c.Packets = c.Packets[late:]
	text := madeUp(c).everything(t, &Printer{})
	assert.NotContains(t, text, "hunter2")
	assert.Contains(t, text, "(named by its content)")
	assert.Contains(t, text, "the capture lacks earlier gRPC headers")
}

func TestTheSummaryCountsCalls(t *testing.T) {
	c := synth.New()
	g := c.Dial(client, proxy).GRPC()
	g.Metadata = []string{"grpc-timeout", "1S"}
	send := synth.Send(synth.Order("a", ""), synth.Order("b", ""))
	mixed := synth.Sent(messaging.Code_MULTIPLE_RESULTS, "")
	mixed.Entries = []*messaging.SendResultEntry{{Status: synth.Status(messaging.Code_OK, "")}, {Status: synth.Status(messaging.Code_TOO_MANY_REQUESTS, "slow down")}}
	g.Invoke("SendMessage", send, mixed)
	g.Headers(synth.Server, g.Begin("SendMessage", send), true, "grpc-status", "14", "grpc-message", "it%20stops")
	g.Reset(synth.Client, g.Begin("SendMessage", send), http2.ErrCodeCancel)
	g.Reset(synth.Server, g.Begin("SendMessage", send), http2.ErrCodeRefusedStream)
	late := g.Begin("SendMessage", send)
	c.Wait(990 * time.Millisecond)
	g.Reset(synth.Client, late, http2.ErrCodeCancel)
	g.Metadata = nil
	g.Invoke("ReceiveMessage", synth.Receive(), synth.Received()...)
	g.Begin("ReceiveMessage", synth.Receive())
	c.Wait(20 * time.Second)
	g.Headers(synth.Server, g.Begin("Telemetry", &messaging.TelemetryCommand{}), true, "grpc-status", "3")

	text, summary := madeUp(c).print(t, Criteria{}, &Printer{}, Lines)
	for i := range summary.Rows {
		r := &summary.Rows[i]
		r.P50, r.P90, r.P99, r.Max = 0, 0, 0, 0
	}
	assert.Equal(t, []Row{
		{Name: "SendMessage", Count: 5, Replies: 2, Errors: 2, ErrorNames: "1 GRPC_UNAVAILABLE, 1 MULTIPLE_RESULTS", Unanswered: 2, Open: 1},
		{Name: "ReceiveMessage", Count: 2, Replies: 1, Open: 1},
		{Name: "Telemetry", Count: 2, Errors: 1, ErrorNames: "1 GRPC_INVALID_ARGUMENT"},
	}, summary.Rows)
	for _, want := range []string{
		`status=TOO_MANY_REQUESTS remark="slow down"`, `remark="it stops"`, "the server reset the call with REFUSED_STREAM",
		"Telemetry status=GRPC_INVALID_ARGUMENT (the stream ends)",
	} {
		assert.Contains(t, text, want)
	}
}

func FuzzCall(f *testing.F) {
	methods := messaging.Methods()
	r, err := recorded("grpc")()
	require.NoError(f, err)
	defer r.Close()
	seen := map[string]bool{}
	for e, err := range r.All() {
		require.NoError(f, err)
		if e.Call == nil || e.Request == nil || e.Size+e.Request.Size > 2000 || seen[e.Call.Method+Name(e)] {
			continue
		}
		seen[e.Call.Method+Name(e)] = true
		request, _ := proto.Marshal(e.Request.Call.Messages[0])
		reply, _ := proto.Marshal(e.Call.Messages[len(e.Call.Messages)/2])
		f.Add(e.Call.Method, request, reply, "0")
	}
	f.Fuzz(func(t *testing.T, method string, request, reply []byte, header string) {
		if method == "" {
			method = string(methods.Get(len(request) % methods.Len()).Name())
		}
		c := synth.New()
		g := c.Dial(client, proxy).GRPC()
		g.Invoke("SendMessage", synth.Send(synth.Order("order-1", "")), synth.Sent(messaging.Code_OK, ""))
		g.Metadata = []string{messaging.ClientIDKey, header, "authorization", "Credential=" + header, "grpc-timeout", header}
		id := g.Begin(method)
		g.Data(synth.Client, id, synth.Prefixed(false, request))
		g.Data(synth.Server, id, synth.Prefixed(false, reply))
		g.Headers(synth.Server, id, true, "grpc-status", header, "grpc-message", header)
		requirePrintable(t, madeUp(c).everything(t, &Printer{}))
		text, _ := madeUp(c).print(t, Criteria{}, &Printer{Clip: len(reply) % 2 * 16}, JSON)
		for line := range strings.Lines(text) {
			require.True(t, json.Valid([]byte(line)), line)
		}
		madeUp(c).print(t, Criteria{Topics: []string{"orders"}, Groups: []string{"billing"}, Messages: []string{"order-2"}}, &Printer{}, Lines)
	})
}
