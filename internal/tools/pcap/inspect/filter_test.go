package inspect

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestFilters(t *testing.T) {
	c := synth.New()
	a, b := c.Dial(client, broker), c.Dial("[fd00::3]:40000", "[fd00::1]:9876")
	a.Call(synth.Request(protocol.SendMessageV2, "x", "a", "shop", "b", "orders", "c", "TBW102"), ok())     // 1, 2
	b.Call(synth.Request(protocol.GetRouteInfoByTopic, "", "topic", "%RETRY%billing"), synth.Reply(17, "")) // 3, 4
	c.Wait(time.Minute)
	a.Call(beat("host@app", "billing", "*"), ok())                                                   // 5, 6
	pull := a.Ask(synth.Request(protocol.PullMessage, "", "topic", "news", "consumerGroup", "read")) // 7
	c.Wait(time.Second)
	a.Answer(pull, synth.Reply(protocol.PullNotFound, "")) // 8
	a.Ask(synth.Request(protocol.GetMaxOffset, ""))        // 9
	a.Close(synth.Server)
	one := func(values ...string) []string { return values }
	for _, test := range []struct {
		Criteria
		want []int
	}{
		{Criteria{Codes: one("310", "pull_message")}, []int{1, 2, 7, 8}},
		{Criteria{Codes: one("TOPIC_NOT_EXIST")}, []int{3, 4}},
		{Criteria{Topics: one("orders")}, []int{1, 2, 5, 6}},
		{Criteria{Topics: one("TBW102")}, nil},
		{Criteria{Groups: one("billing")}, []int{3, 4, 5, 6}},
		{Criteria{Groups: one("shop", "read")}, []int{1, 2, 7, 8}},
		{Criteria{Clients: one("@app")}, []int{1, 2, 5, 6, 7, 8, 9}},
		{Criteria{Addresses: one(":9876")}, []int{3, 4}},
		{Criteria{Addresses: one("fd00::3")}, []int{3, 4}},
		{Criteria{Addresses: one("10.0.0.2:40001")}, nil},
		{Criteria{Addresses: one("10.0.0.0/8"), Until: "30s"}, []int{1, 2}},
		{Criteria{Since: "12:01", Until: "2026-03-02T13:01:00.5+01:00"}, []int{5, 6, 7, 8}},
		{Criteria{Errors: true}, []int{3, 4, 9}},
		{Criteria{SlowerThan: 500 * time.Millisecond}, []int{7, 8}},
		{Criteria{Errors: true, Topics: one("orders")}, nil},
	} {
		var got []int
		for _, o := range madeUp(c).objects(t, test.Criteria) {
			got = append(got, o.Frame)
		}
		assert.Equal(t, test.want, got, "%+v", test.Criteria)
	}
}

func TestBadCriteria(t *testing.T) {
	for want, c := range map[string]Criteria{
		`"PUSH" is not a code`:       {Codes: []string{"PUSH"}},
		`"host:1" is not an address`: {Addresses: []string{"host:1"}},
		`"noon" is not a time`:       {Until: "noon"},
		"positive duration":          {SlowerThan: -1},
	} {
		_, err := NewFilter(c)
		assert.ErrorContains(t, err, want)
	}
}

func steps(objects []object) (list []string) {
	for _, o := range objects {
		if o.Step != "" && o.Step != "replicated" {
			list = append(list, o.Step)
		}
	}
	return list
}

func TestFollowingAMessageOfJavas(t *testing.T) {
	tour := recorded("tour")
	follow := func(id string) []object { return tour.objects(t, Criteria{Messages: []string{id}}) }
	byKey := follow("order-2")
	assert.Equal(t, []string{
		"sent", "stored",
		"delivered", "sent back", "redelivered", "acknowledged", "acknowledged", // pulled; each queue has its offset
		"delivered", "put off", "redelivered", "acknowledged", // popped
	}, steps(byKey))
	assert.Equal(t, "replicated", byKey[1].Step)

	retry := byKey[slices.IndexFunc(byKey, func(o object) bool { return o.Step == "redelivered" })]
	for _, id := range []string{byKey[0].Properties["UNIQ_KEY"], strings.ToLower(byKey[2].ExtFields["msgId"]), dig(retry.Body, 0, "offsetMsgId").(string)} {
		assert.Equal(t, byKey, follow(id), id)
	}
	assert.Equal(t, []string{"sent", "stored", "delivered"}, steps(follow("order-4"))[:3], "one of a batch")
	assert.Equal(t, []string{"sent", "stored", "committed", "delivered"}, steps(follow("order-8"))[:4])
	assert.Empty(t, follow("order"))
}

func TestOnlyItsOwnAcknowledgementEndsATrail(t *testing.T) {
	host := netip.MustParseAddrPort(broker)
	record := (&message.Record{Topic: "t", QueueOffset: 9, BornHost: host, StoreHost: host, Properties: []byte("KEYS\x01a k")}).AppendTo(nil)
	c := synth.New()
	conn := c.Dial(client, broker)
	commit := func(conn *synth.Conn, group, offset string) {
		conn.Call(synth.Request(protocol.UpdateConsumerOffset, "", "consumerGroup", group, "topic", "t", "queueId", "0", "commitOffset", offset), ok())
	}
	ack := func(bits string) {
		conn.Call(synth.Request(protocol.BatchAckMessage, `{"acks":[{"c":"pop","t":"t","r":"0","so":0,"q":0,"b":"`+bits+`"}]}`), ok())
	}
	conn.Call(synth.Request(protocol.PullMessage, "", "consumerGroup", "g"), synth.Reply(0, string(record)))
	conn.Call(synth.Request(protocol.PopMessage, "", "consumerGroup", "pop"), synth.Reply(0, string(record)))
	commit(conn, "g", "9")
	commit(conn, "other", "10")
	commit(c.Dial(client, "10.0.0.7:10911"), "g", "10")
	ack("/wE=")
	commit(conn, "g", "10") // 13
	commit(conn, "g", "11")
	ack("AAI=") // 17
	var got []int
	for _, o := range madeUp(c).objects(t, Criteria{Messages: []string{"k"}}) {
		if o.Step == "acknowledged" {
			got = append(got, o.Frame)
		}
	}
	require.Equal(t, []int{13, 17}, got)
}

func TestAMessagesTrailEndsInItsDeadLetter(t *testing.T) {
	for _, server := range []string{"goddard", "4.9.7", "5.5.0"} {
		incident := source(func() (*capture.Reader, error) {
			return capture.Open(nil, "../../../../pcaps/incidents/"+server+"/dead-letter.pcap.gz")
		})
		trail := slices.DeleteFunc(steps(incident.objects(t, Criteria{Messages: []string{"order-7"}})), func(step string) bool { return step == "acknowledged" })
		assert.Equal(t, []string{"sent", "stored", "delivered", "sent back", "redelivered", "sent back", "redelivered", "sent back", "dead letter"}, trail, server)
	}
}

func TestAConsumerMaySendItsOwnDeadLetter(t *testing.T) {
	for retries, last := range map[string]string{"2": "stored", "3": "dead letter"} {
		send := synth.Request(protocol.SendMessageV2, "x", "b", "%RETRY%g", "i", "KEYS\x01k", "j", retries, "l", "2")
		assert.Equal(t, []string{"sent back", last}, steps(called(send, ok()).objects(t, Criteria{Messages: []string{"k"}})))
	}
}
