package compare

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	start    = 1_700_000_000_000 // on the reference's clock
	lag      = 86_400_000        // of the other clock, as in a replay
	release4 = 407
)

var hosts = [2]netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:10911"), netip.MustParseAddrPort("[::1]:20911")}

// talk is a conversation whose exchange n takes from 100n to 100n+10 ms after the start.
type talk struct {
	*Comparer
	n int64
}

func newTalk() *talk {
	c := New(Options{Goddard: true})
	c.Declare(hosts[0].String(), hosts[1].String())
	return &talk{Comparer: c}
}

func (k *talk) exchange(request, want, got *protocol.Frame) []Difference {
	k.n++
	half := func(reply *protocol.Frame, at int64) Half {
		return Half{Request: request, Reply: reply, Began: time.UnixMilli(at), Ended: time.UnixMilli(at + 10)}
	}
	return k.Replies(half(want, start+100*k.n), half(got, start+lag+100*k.n))
}

func fields(words string) (fs protocol.Fields) {
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		fs = fs.With(key, value)
	}
	return fs
}

func ask(code protocol.Code, words string) *protocol.Frame {
	return protocol.NewRequest(code, fields(words), nil)
}

func ok(words, body string) *protocol.Frame {
	return protocol.NewResponse(protocol.Success, fields(words), []byte(body))
}

func refused(code protocol.Code, remark string) *protocol.Frame {
	return protocol.ErrorResponse(&protocol.Error{Code: code, Remark: remark})
}

func paths(differences []Difference) (unexplained []string) {
	for _, d := range differences {
		if d.Class == Unexplained {
			unexplained = append(unexplained, d.Path)
		}
	}
	return unexplained
}

func TestBodiesAreComparedAsTrees(t *testing.T) {
	const a, b = `{"brokerName":"a","brokerAddrs":{0:"10.0.0.1:10911"}}`, `{"brokerName":"b","brokerAddrs":{}}`
	const want = `{"brokerDatas":[` + a + `,` + b + `],"perm":6,"list":[1,2]}`
	for _, c := range []struct{ old, changed, path string }{
		{a + "," + b, b + "," + a, ""},
		{`"perm":6,"list":[1,2]`, `"list":[1,2],"perm":6`, ""},
		{"10.0.0.1:10911", "::1:20911", ""},
		{"10.0.0.1:10911", "::1:20912", "body/brokerDatas/a/brokerAddrs/0"},
		{`{0:`, `{"0":`, "body/brokerDatas/a/brokerAddrs/(bare keys)"},
		{`{0:`, `{ 0:`, "body/(layout)"},
		{`:6`, `:"6"`, "body/perm"},
		{`"perm":6,`, ``, "body/perm"},
		{`[1,2]`, `[1]`, "body/list/1"},
		{`"brokerAddrs":{}`, `"brokerAddrs":[]`, "body/brokerDatas/b/brokerAddrs"},
		{b, b + "," + b, "body/brokerDatas/b (again)"},
		{`]}`, `]`, "body"},
	} {
		got := strings.Replace(want, c.old, c.changed, 1)
		found := paths(newTalk().exchange(ask(protocol.GetRouteInfoByTopic, ""), ok("", want), ok("", got)))
		assert.Equal(t, c.path, strings.Join(found, ","), got)
	}
}

func TestEveryPartOfAHeaderCounts(t *testing.T) {
	for path, change := range map[string]func(*protocol.Frame){
		"code":          func(f *protocol.Frame) { f.Code, f.Fields = protocol.SystemError, nil },
		"codec":         func(f *protocol.Frame) { f.Codec = protocol.Binary },
		"flag":          func(f *protocol.Frame) { f.Flag |= protocol.FlagOneWay },
		"language":      func(f *protocol.Frame) { f.Language = protocol.Go },
		"opaque":        func(f *protocol.Frame) { f.Opaque++ },
		"version":       func(f *protocol.Frame) { f.Version = 0 },
		"remark":        func(f *protocol.Frame) { f.Remark = []byte("done") },
		"fields/offset": func(f *protocol.Frame) { f.Fields = fields("offset=8 more=1") },
		"fields/more":   func(f *protocol.Frame) { f.Fields = fields("offset=7") },
	} {
		got := ok("offset=7 more=1", "")
		change(got)
		assert.Equal(t, []string{path}, paths(newTalk().exchange(ask(protocol.GetMaxOffset, ""), ok("offset=7 more=1", ""), got)))
	}
	assert.Equal(t, []string{"code"}, paths(newTalk().exchange(ask(protocol.GetMaxOffset, ""), ok("", ""), nil)))
}

// stored has a message sent in the next exchange, and returns each side's record of it.
func (k *talk) stored(t *testing.T, offsets [2]int64) (records [2]message.Record) {
	var replies [2]*protocol.Frame
	for side := range records {
		records[side] = message.Record{
			Topic: "t", LogOffset: offsets[side], StoreHost: hosts[side], StoreTime: start + int64(side)*(lag+3) + 100*(k.n+1),
			Body: []byte("m"), Properties: message.Properties("a\x011\x02UNIQ_KEY\x01" + strings.Repeat("A", 32) + "\x02"),
		}
		replies[side] = ok("msgId="+message.OffsetID{Host: hosts[side], LogOffset: offsets[side]}.String(), "")
	}
	request := ask(protocol.SendMessage, "properties="+string(records[0].Properties))
	require.Empty(t, k.exchange(request, replies[0], replies[1]))
	return records
}

func (k *talk) pulled(records [2]message.Record) []string {
	return paths(k.exchange(ask(protocol.PullMessage, ""), ok("", string(records[0].AppendTo(nil))), ok("", string(records[1].AppendTo(nil)))))
}

func TestMappedValuesMustStayPlausibleAndConsistent(t *testing.T) {
	properties := func(text string) func(*message.Record) {
		return func(r *message.Record) { r.Properties = message.Properties(text) }
	}
	for _, c := range []struct {
		path   string
		change func(*message.Record)
	}{
		{"", func(*message.Record) {}},
		{"", properties("UNIQ_KEY\x01" + strings.Repeat("A", 32) + "\x02a\x011\x02")},
		{"body/0/properties/UNIQ_KEY", properties("a\x011\x02UNIQ_KEY\x01" + strings.Repeat("B", 32) + "\x02")},
		{"body/0/logOffset", func(r *message.Record) { r.LogOffset++ }},
		{"body/0/logOffset", func(r *message.Record) { r.LogOffset = 90 }},
		{"body/0/storeTimestamp", func(r *message.Record) { r.StoreTime += 100 }},
		{"body/0/storeTimestamp", func(r *message.Record) { r.StoreTime -= 50 }},
		{"body/0/storeTimestamp", func(r *message.Record) { r.StoreTime /= 1000 }},
		{"body/0/storeTimestamp", func(r *message.Record) { r.StoreTime += lag }},
		{"body/0/storeHost", func(r *message.Record) { r.StoreHost = netip.MustParseAddrPort("[::1]:1") }},
		{"body/0/queueOffset", func(r *message.Record) { r.QueueOffset++ }},
	} {
		k := newTalk()
		records := k.stored(t, [2]int64{500, 0})
		k.stored(t, [2]int64{600, 90})
		c.change(&records[1])
		// The address family is part of sysFlag, and the two hosts differ in it.
		found := strings.ReplaceAll(strings.Join(k.pulled(records), " "), "body/0/sysFlag", "")
		assert.Equal(t, c.path, strings.TrimSpace(found))
	}
}

func TestADataVersionChangesOnBothSidesOrNeither(t *testing.T) {
	k := newTalk()
	versions := func(want, got string) []string {
		table := func(counter string) *protocol.Frame {
			return ok("", `{"dataVersion":{"counter":`+counter+`,"timestamp":1700000000000}}`)
		}
		return paths(k.exchange(ask(protocol.GetAllTopicConfig, ""), table(want), table(got)))
	}
	assert.Empty(t, versions("5", "0"))
	assert.Empty(t, versions("6", "1"))
	assert.NotEmpty(t, versions("7", "1"))
	assert.NotEmpty(t, versions("6", "2"))
}

func TestRewriteUsesWhatWasLearned(t *testing.T) {
	k := newTalk()
	records := k.stored(t, [2]int64{500, 0})
	k.pulled(records)
	view := ask(protocol.ViewMessageByID, "offset=500")
	assert.Equal(t, "0", k.Rewrite(view).Fields.Get("offset"))
	assert.Equal(t, "500", view.Fields.Get("offset"))
	assert.Equal(t, "501", k.Rewrite(ask(protocol.ViewMessageByID, "offset=501")).Fields.Get("offset"))
	assert.Equal(t, records[1].StoreTime-1, k.Time(records[0].StoreTime-1))
	assert.Equal(t, "0", k.Rewrite(ask(protocol.SearchOffsetByTimestamp, "timestamp=0")).Fields.Get("timestamp"))
}

func TestAnExplanationHoldsOnlyWhereItIsListed(t *testing.T) {
	class := func(options Options, release protocol.Version, want, got *protocol.Frame) Class {
		want.Version = release
		k := &talk{Comparer: New(options)}
		differences := k.exchange(ask(protocol.SendMessage, ""), want, got)
		require.Len(t, differences, 1)
		return differences[0].Class
	}
	goddard := Options{Goddard: true}
	assert.Equal(t, Wording, class(goddard, protocol.Current, refused(17, "theirs"), refused(17, "ours")))
	assert.Equal(t, Release, class(goddard, release4, refused(1, "bad"), refused(29, "bad")))
	assert.Equal(t, Release, class(Options{}, release4, refused(1, "bad"), refused(29, "bad")))
	assert.Equal(t, Unexplained, class(goddard, protocol.Current, refused(1, "bad"), refused(29, "bad")))
	assert.Equal(t, Refused, class(goddard, protocol.Current, ok("", ""), refused(3, "LMQ")))
	assert.Equal(t, Unexplained, class(Options{}, protocol.Current, ok("", ""), refused(3, "LMQ")))
	assert.Equal(t, Unexplained, class(goddard, protocol.Current, ok("", ""), refused(3, "anything else")))
}

func TestAnEarlySpellingOfTheTopicFlagIsStillCompared(t *testing.T) {
	route := func(version protocol.Version, flag string) *protocol.Frame {
		reply := ok("", `{"queueDatas":[{"brokerName":"a",`+flag+`}]}`)
		reply.Version = version
		return reply
	}
	query, ours := ask(protocol.GetRouteInfoByTopic, "topic=t"), route(protocol.Current, `"topicSysFlag":0`)
	const release452 = 317
	assert.Empty(t, paths(newTalk().exchange(query, route(release452, `"topicSynFlag":0`), ours)))
	assert.Equal(t, []string{"body/queueDatas/a/topicSysFlag"}, paths(newTalk().exchange(query, route(release452, `"topicSynFlag":1`), ours)))
	assert.NotEmpty(t, paths(newTalk().exchange(query, route(release4, `"topicSynFlag":0`), ours)))
}

func TestAMissingGroupIsExplainedOnlyAfterItsDeletion(t *testing.T) {
	k := newTalk()
	list := func() []string {
		return paths(k.exchange(ask(protocol.GetAllSubscriptionGroupConfig, ""),
			ok("", `{"subscriptionGroupTable":{"g":{},"h":{}}}`), ok("", `{"subscriptionGroupTable":{}}`)))
	}
	assert.Len(t, list(), 2)
	k.exchange(ask(protocol.DeleteSubscriptionGroup, "groupName=g"), ok("", ""), ok("", ""))
	assert.Equal(t, []string{"body/subscriptionGroupTable/h"}, list())
}

func TestKnownDifferencesHaveNamesOfTheirOwn(t *testing.T) {
	names := map[string]bool{}
	for _, k := range KnownDifferences() {
		assert.False(t, names[k.Name], k.Name)
		assert.NotEmpty(t, k.Reason, k.Name)
		names[k.Name] = true
	}
}

func TestADifferencePrintsNoControlCharacter(t *testing.T) {
	assert.Equal(t, `a\n: want \x1b[2J, got 中`, Difference{Path: "a\n", Want: "\x1b[2J", Got: "中"}.String())
}

// Whatever two servers send, the comparer survives it, and equal bodies do not differ.
func FuzzReplies(f *testing.F) {
	record := message.Record{Topic: "t", Body: []byte("m")}
	f.Add(uint16(protocol.PullMessage), record.AppendTo(nil), []byte("x"))
	f.Add(uint16(protocol.GetTopicStatsInfo), []byte(`{"offsetTable":{{"a":1}:{"lastTimestamp":1}},"a":1,"a":2,"a":3}`), []byte(`{"a (again)":1,"a":1,"a":2}`))
	f.Add(uint16(protocol.GetBrokerConfig), []byte("a=1\nlistenPort=2"), []byte("a (again)=1\na=1\na=2"))
	f.Fuzz(func(t *testing.T, code uint16, want, got []byte) {
		request := ask(protocol.Code(code), "")
		for _, d := range newTalk().exchange(request, ok("", string(want)), ok("", string(got))) {
			_ = d.String()
		}
		for _, d := range newTalk().exchange(request, ok("", string(want)), ok("", string(want))) {
			assert.NotEmpty(t, d.Note, "only a rule may object to equal values: %v", d)
		}
	})
}
