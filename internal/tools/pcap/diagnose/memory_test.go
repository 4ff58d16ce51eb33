package diagnose_test

import (
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/diagnose"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

// trouble gives a Finder one connection on which every name is new and much goes wrong.
func trouble(f *diagnose.Finder, n int) {
	name, now := fmt.Sprint("n", n), time.Unix(int64(n), 0)
	address := func(port uint16) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), port)
	}
	conn, frame := &capture.Conn{ID: n, Client: address(40000), Server: address(10911), Protocol: capture.Remoting, Start: now}, int64(n)*100
	add := func(e capture.Event) *capture.Event {
		if e.Conn, e.Time = conn, now; e.Frame != nil {
			frame++
			e.Kind, e.Number = capture.Frame, frame
		}
		f.Add(&e)
		return &e
	}
	call := func(request, reply *protocol.Frame) {
		add(capture.Event{Frame: reply, Request: add(capture.Event{Frame: request, FromClient: true})})
	}
	mine := []string{"consumerGroup", name, "topic", name}
	add(capture.Event{Kind: capture.Opened})
	call(synth.Request(protocol.Heartbeat, `{"clientID":"`+name+`","consumerDataSet":[{"groupName":"`+name+`"}]}`), ok())
	call(query(name), synth.Reply(0, `{"brokerDatas":[{"brokerName":"`+name+`","brokerAddrs":{0:"`+conn.Server.String()+`"}}],"queueDatas":[{"perm":4}]}`))
	call(about(protocol.GetConsumerListByGroup, mine...), synth.Reply(0, `{"consumerIdList":["`+name+`","`+name+`"]}`))
	call(about(protocol.PullMessage, mine...), synth.Reply(0, stored(1, 1, "")+stored(2, 16, ""), "nextBeginOffset", "3"))
	call(synth.Request(protocol.ConsumerSendMsgBack, "", "group", name, "offset", "2"), ok())
	call(synth.Request(protocol.EndTransaction, "", "msgId", "ended"+name, "commitOrRollback", "8"), ok())
	call(send(name), refusal(protocol.SystemBusy, name))
	add(capture.Event{Frame: synth.Request(protocol.CheckTransactionState, stored(1, 0, ""), "msgId", name)})
	add(capture.Event{Kind: capture.Stalled, Lasted: time.Minute})
	add(capture.Event{Kind: capture.Closed, Why: capture.Reset})
	add(capture.Event{Kind: capture.DialFailed, Why: capture.Refused})
}

func TestMemoryDoesNotGrowWithTheCapture(t *testing.T) {
	const full = 20_000 // connections fill every table
	f, n := diagnose.New(), 0
	heapAfter := func(connections int) uint64 {
		for ; n < connections; n++ {
			trouble(f, n+1)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	early, late := heapAfter(full), heapAfter(4*full)
	assert.Less(t, late, early+early/8)
	assert.Less(t, late, uint64(96<<20))
	causes, notes := f.Finish(time.Unix(int64(n), 0))
	assert.Less(t, len(causes), 400)
	assert.Contains(t, strings.Join(notes, "\n"), "more topics than the search for causes can follow")
	t.Log(early>>10, "KiB, and then", late>>10)
}
