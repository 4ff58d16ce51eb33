package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const proxy = "10.0.0.1:8081"

func TestTheRecordingOfGRPCHasItsTwoFaults(t *testing.T) {
	r, err := capture.Open(nil, "../testdata/grpc.pcap.gz")
	causes, _ := diagnosed(t, r, err)
	require.Len(t, causes, 2)
	assert.Equal(t, "No route for topic odrers", causes[0].Title)
	assert.Contains(t, causes[1].Title, "group shipping failed until they became dead letters")
}

func TestCausesInCalls(t *testing.T) {
	send := synth.Send(synth.Order("order-1", "text"))
	refused := func(code messaging.Code, remark string) func(*stage, *synth.GRPC) {
		return func(_ *stage, g *synth.GRPC) { g.Invoke("SendMessage", send, synth.Sent(code, remark)) }
	}
	attempt := func(n int32) func(*stage, *synth.GRPC) {
		return func(_ *stage, g *synth.GRPC) {
			m := synth.Order("order-1", "")
			m.SystemProperties.DeliveryAttempt = &n
			g.Invoke("ReceiveMessage", synth.Receive(), synth.Received(m)...)
		}
	}
	stops := func(cleanly bool) func(*stage, *synth.GRPC) {
		return func(s *stage, g *synth.GRPC) {
			g.Begin("ReceiveMessage", synth.Receive())
			if cleanly {
				g.GoAway()
			}
			g.Close(synth.Server)
			s.refuse(proxy, 8)
			s.dial(proxy).GRPC().Invoke("SendMessage", send, synth.Sent(messaging.Code_OK, ""))
		}
	}
	checks := func(answer messaging.TransactionResolution) func(*stage, *synth.GRPC) {
		return func(s *stage, g *synth.GRPC) {
			id := g.Begin("Telemetry")
			check := &messaging.RecoverOrphanedTransactionCommand{Message: send.Messages[0]}
			s.every(30*time.Second, 2, func() {
				g.Say(synth.Server, id, &messaging.TelemetryCommand{
					Command: &messaging.TelemetryCommand_RecoverOrphanedTransactionCommand{RecoverOrphanedTransactionCommand: check},
				})
				g.Invoke("EndTransaction", &messaging.EndTransactionRequest{
					Topic: synth.Named("orders"), MessageId: "ID-order-1", Resolution: answer, Source: messaging.TransactionSource_SOURCE_SERVER_CHECK,
				}, &messaging.EndTransactionResponse{Status: synth.Status(messaging.Code_OK, "")})
			})
		}
	}
	for name, story := range map[string]struct {
		tell func(*stage, *synth.GRPC)
		want string // in the only cause; "" for none
	}{
		"a wrong key":     {refused(messaging.Code_UNAUTHORIZED, "check signature failed"), "host@1@0 at 10.0.0.2, signed as shop, for topic orders"},
		"a large message": {refused(messaging.Code_MESSAGE_BODY_TOO_LARGE, ""), "refused for their size"},
		"a full disk":     {refused(messaging.Code_INTERNAL_SERVER_ERROR, "CODE: 14 DESC: maybe the broker's disk is full"), "its disk is full"},
		"one odd refusal": {refused(messaging.Code_INTERNAL_SERVER_ERROR, "odd"), ""},
		"a fifth attempt": {attempt(5), "did not consume the message order-1"},
		"a second one":    {attempt(2), ""},
		"a crash":         {stops(false), "The proxy at 10.0.0.1:8081 was down"},
		"a clean restart": {stops(true), ""},
		"vain checks":     {checks(0), `answered 2 checks with "unknown"`},
		"a good check":    {checks(messaging.TransactionResolution_COMMIT), ""},
		"a slow send": {func(s *stage, g *synth.GRPC) {
			id := g.Begin("SendMessage", send)
			s.Wait(4 * time.Second)
			g.Finish(id, synth.Sent(messaging.Code_OK, ""))
		}, "The slowest was SendMessage"},
		"a long poll": {func(s *stage, g *synth.GRPC) {
			id := g.Begin("ReceiveMessage", synth.Receive())
			s.Wait(20 * time.Second)
			g.Finish(id, synth.Received()...)
		}, ""},
		"a missed deadline": {func(s *stage, g *synth.GRPC) {
			id := g.Begin("SendMessage", send)
			s.Wait(3 * time.Second)
			g.Reset(synth.Client, id, http2.ErrCodeCancel)
		}, "the client reset the call with CANCEL"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage()
			g := s.dial(proxy).GRPC()
			g.Metadata = append(g.Metadata, "authorization", "MQv2-HMAC-SHA1 Credential=shop, SignedHeaders=x-mq-date-time, Signature=00")
			g.Invoke("SendMessage", send, synth.Sent(messaging.Code_OK, ""))
			story.tell(s, g)
			r, err := capture.Open(s.Reader(), "-")
			causes, _ := diagnosed(t, r, err)
			if story.want == "" {
				assert.Empty(t, causes)
				return
			}
			require.Len(t, causes, 1)
			assert.Contains(t, strings.Join([]string{causes[0].Title, causes[0].Evidence}, " "), story.want)
		})
	}
}
