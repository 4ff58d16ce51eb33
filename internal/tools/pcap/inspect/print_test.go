package inspect

import (
	"bytes"
	"compress/zlib"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

func TestTimeline(t *testing.T) {
	c := synth.New()
	conn := c.Dial(client, broker)
	conn.Call(synth.Request(protocol.SendMessageV2, "hello", "a", "shop", "b", "orders", "c", "TBW102", "e", "1", "i", "KEYS\x01k 2\x02"),
		synth.Reply(0, "", "queueOffset", "7"))
	refusal := synth.Reply(protocol.NoPermission, "")
	refusal.Remark = []byte("not you")
	request := conn.Ask(synth.Request(protocol.GetMaxOffset, "", "topic", "orders"))
	c.Wait(2500 * time.Millisecond)
	conn.Answer(request, refusal)
	conn.Ask(synth.Request(9999, ""))
	conn.Close(synth.Server)
	text, summary := madeUp(c).print(t, Criteria{}, &Printer{}, Lines)
	var out bytes.Buffer
	summary.Print(&out)
	assert.Equal(t, `12:00:00.003000        c1   > opened 10.0.0.2:40000 -> 10.0.0.1:10911, remoting
12:00:00.003000 #1     c1   > SEND_MESSAGE_V2 topic=orders queueId=1 producerGroup=shop keys="k 2" bytes=5
12:00:00.004000 #2     c1   < SUCCESS to SEND_MESSAGE_V2 #1 in 1.00ms queueOffset=7
12:00:00.005000 #3     c1   > GET_MAX_OFFSET topic=orders
12:00:02.506000 #4     c1   < NO_PERMISSION to GET_MAX_OFFSET #3 in 2.50s remark="not you"
12:00:02.507000 #5     c1   > 9999
12:00:02.509000        c1   > unanswered 9999 #5 after 2.00ms: the server closed the connection
12:00:02.509000        c1   < closed by 10.0.0.1:10911

5 frames on 1 connection, in 11 packets over 2.51s from 2026-03-02 12:00:00 UTC

request          count  replies  unanswered  open  p50     p90     p99     max     errors
9999             1      0        1           0     -       -       -       -       0
GET_MAX_OFFSET   1      1        0           0     2.50s   2.50s   2.50s   2.50s   1 NO_PERMISSION
SEND_MESSAGE_V2  1      1        0           0     1.00ms  1.00ms  1.00ms  1.00ms  0

Likely causes:
  10.0.0.1:10911 did not answer 9999 (see #5)
    #5 had waited 2.00ms when the server closed the connection.
    What to do: Look at that side's log and load, and at the network in between.
`, text+out.String())
}

func TestOneObjectForEachFrame(t *testing.T) {
	text, summary := recorded("tour").print(t, Criteria{}, &Printer{}, JSON)
	n := 0
	for line := range strings.Lines(text) {
		var o map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &o))
		for key, kind := range map[string]any{"time": "", "src": "", "dst": "", "code": 0.0, "name": "", "opaque": 0.0, "response": false, "extFields": o} {
			require.IsType(t, kind, o[key], key)
		}
		require.Contains(t, o, "body")
		n++
		require.EqualValues(t, n, o["frame"])
	}
	assert.EqualValues(t, summary.Frames, n)
	require.Len(t, summary.Causes, 1)
	assert.Equal(t, cause.SlowServer, summary.Causes[0].Kind, "a cold JVM took over a second for six requests")
	assert.Equal(t, []Undecoded{{summary.Undecoded[0].Bytes, false, string(capture.Encrypted)}}, summary.Undecoded)
	assert.Contains(t, summary.Notes[0], "127.0.0.1:9876, TLS cannot be decoded")
}

func TestJavasBodiesAreOpened(t *testing.T) {
	tour := recorded("tour")
	first := func(code string) []object {
		return tour.objects(t, Criteria{Codes: []string{code}, Topics: []string{"orders"}})
	}
	assert.Equal(t, "127.0.0.1:10911", dig(first("105")[1].Body, "brokerDatas", 0, "brokerAddrs", "0"))
	assert.Equal(t, 2.0, dig(first("register_broker")[0].Body, "topicConfigSerializeWrapper", "topicConfigTable", "orders", "readQueueNums"))
	assert.Equal(t, "billing", dig(first("HEART_BEAT")[0].Body, "consumerDataSet", 0, "groupName"))
	batch := first("320")[0].Body
	assert.Equal(t, []any{"batch b", "order-4"}, []any{dig(batch, 1, "body"), dig(batch, 1, "properties", "KEYS")})

	want := map[any]any{"lz4": strings.Repeat("LZ4 ", 2000), "zstd": strings.Repeat("ZSTD ", 2000), "zlib": strings.Repeat("ZLIB ", 2000)}
	for _, code := range []string{"310", "11", "200050", "HA_TRANSFER"} {
		got := map[any]any{}
		for _, o := range first(code) {
			if o.Compression != "" {
				got[o.Compression] = o.Body
			}
			list, _ := o.Body.([]any)
			for _, m := range list {
				if codec := dig(m, "compression"); codec != nil {
					got[codec] = dig(m, "body")
				}
			}
		}
		assert.Equal(t, want, got, code)
	}
}

func TestOtherBodies(t *testing.T) {
	var r body.Registration
	r.Table.Topics = map[string]body.TopicConfig{"orders": body.NewTopicConfig("orders", 3, body.PermReadWrite)}
	packed, _ := r.Encode(body.Compressed5)
	all := called(synth.Request(protocol.RegisterBroker, string(packed)), synth.Reply(0, `{"t":{{"q":1}:7,0:9007199254740993}}`)).objects(t, Criteria{})
	assert.Equal(t, 3.0, dig(all[0].Body, "topicConfigSerializeWrapper", "topicConfigTable", "orders", "readQueueNums"))
	assert.Equal(t, 7.0, dig(all[1].Body, "t", `{"q":1}`))

	all = called(synth.Request(protocol.SendMessage, "\xff\x00"), synth.Reply(0, "\x00\x00\x01\x00\xda\xa3\x20\xa7")).objects(t, Criteria{})
	assert.Equal(t, []any{"base64", "/wA="}, []any{all[0].BodyFormat, all[0].Body})
	assert.Equal(t, "record is cut short", dig(all[1].Body, 0, "error"))
}

func TestInflatingHasALimit(t *testing.T) {
	var bomb bytes.Buffer
	w, _ := zlib.NewWriterLevel(&bomb, zlib.BestSpeed)
	_, _ = w.Write(bytes.Repeat([]byte{'x'}, 1<<20))
	require.NoError(t, w.Close())
	p := &Printer{out: []byte{'{'}, budget: 1000}
	p.message(traffic.Message{SysFlag: 1, Body: bomb.Bytes()})
	p.message(traffic.Message{SysFlag: 1, Body: []byte("not zlib")})
	assert.Contains(t, string(p.out), `"inflateError":"it expands to more than the 1000 bytes`)
	assert.Contains(t, string(p.out), `"body":"`+strings.Repeat("x", 1000)+`"`)
	assert.Contains(t, string(p.out), `"body":"not zlib"`)
}

func TestSecretsAreMasked(t *testing.T) {
	for name, exchange := range map[string][2]*protocol.Frame{
		"signature": {synth.Request(protocol.PullMessage, "", "Signature", "hunter2", "SecurityToken", "hunter2"), ok()},
		"ACL 1.0":   {synth.Request(protocol.UpdateAndCreateACLConfig, "", "secretKey", "hunter2"), ok()},
		"accounts":  {synth.Request(protocol.GetBrokerClusterACLConfig, ""), synth.Reply(0, `{"plainAccessConfigs":[{"secretKey":"hunter2"}]}`)},
		"ACL 2.0":   {synth.Request(protocol.AuthCreateUser, `{"password":"hunter2","username":"u"}`), ok()},
		"cut short": {synth.Request(protocol.AuthCreateUser, `{"username":"u","password" : "a\"hunter2`), ok()},
		"nested":    {synth.Request(protocol.SendMessage, `{"a":"{\"password\":\"a\\\"hunter2\"}"}`), ok()},
		"config": {
			synth.Request(protocol.UpdateBrokerConfig, `innerClientAuthenticationCredentials={"accessKey"\:"u","secretKey"\:"hunter2"}`),
			synth.Reply(0, "a=1\ntls.server.keyPassword = x hunter2\nb=2\n"),
		},
		"property": {synth.Request(protocol.SendMessageV2, "x", "i", "KEYS\x01k\x02api_token\x01hunter2\x02"), ok()},
		"KV":       {synth.Request(protocol.GetKVConfig, "", "key", "db.password"), synth.Reply(0, "", "value", "hunter2")},
		"remark":   {synth.Request(protocol.PullMessage, ""), {Flag: protocol.FlagResponse, Code: 1, Remark: []byte("bad signature=hunter2")}},
	} {
		open := called(exchange[0], exchange[1])
		assert.NotContains(t, open.everything(t, &Printer{}), "hunter2", name)
		assert.Contains(t, open.everything(t, &Printer{Secrets: true}), "hunter2", name)
	}
	for text, want := range map[string]string{
		`{"password":"a\\","user":"u"}`:       `{"password":"***","user":"u"}`,
		`"{\"token\":\"a\\\\\",\"b\":\"c\"}"`: `"{\"token\":\"***\",\"b\":\"c\"}"`,
		"password=a\nuser=u":                  "password=***\nuser=u",
		"topic=tokens:1 AccessKey=u":          "topic=tokens:1 AccessKey=u",
	} {
		assert.Equal(t, want, string(display.Mask([]byte(text))))
	}
	signed := recorded("tour").objects(t, Criteria{Codes: []string{"310"}})[0].ExtFields
	assert.Equal(t, []string{"shop", display.Masked}, []string{signed["AccessKey"], signed["Signature"]})
}

func requirePrintable(t *testing.T, text string) {
	t.Helper()
	require.True(t, utf8.ValidString(text), "%q", text)
	require.Equal(t, -1, strings.IndexFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }), "%q", text)
}

func TestTextStaysText(t *testing.T) {
	const evil = "\x1b[2J\r\n\u009b\u202e\x7f\xffforged"
	inJSON := `\u001b[2J\r\n\u009b\u202eforged`
	c := synth.New()
	conn, other := c.Dial(client, broker), c.Dial("10.0.0.3:1", broker)
	request := synth.Request(protocol.SendMessage, evil, "topic", evil, evil, evil, "properties", "KEYS\x01"+evil+"\x02"+evil+"\x01x")
	request.Codec = protocol.Binary
	conn.Call(request, &protocol.Frame{Flag: protocol.FlagResponse, Code: 1, Remark: []byte(evil)})
	conn.Call(synth.Request(protocol.GetRouteInfoByTopic, "", "topic", evil), synth.Reply(protocol.TopicNotExist, ""))
	conn.Call(beat(inJSON, inJSON, inJSON), ok())
	other.Call(beat(inJSON+"2", inJSON, "*"), ok())
	text := madeUp(c).everything(t, &Printer{})
	requirePrintable(t, text)
	assert.NotRegexp(t, `(?m)^\S*forged`, text)
	assert.Len(t, madeUp(c).summary(t).Causes, 2)
}

func FuzzFrame(f *testing.F) {
	r, err := recorded("tour")()
	require.NoError(f, err)
	defer r.Close()
	seen := map[string]bool{}
	for e, err := range r.All() {
		require.NoError(f, err)
		if e.Kind != capture.Frame || e.Request == nil {
			continue
		}
		if kind := Name(e.Request) + Name(e) + string(traffic.Field(e.Request.Frame, "sysFlag")); !seen[kind] {
			seen[kind] = true
			f.Add(e.Request.Frame.AppendTo(nil)[4:], e.Frame.AppendTo(nil)[4:])
		}
	}
	f.Fuzz(func(t *testing.T, request, reply []byte) {
		conn := &capture.Conn{Protocol: capture.Remoting}
		p, tally := &Printer{Clip: len(reply) % 2 * 16}, newTally()
		filter, _ := NewFilter(Criteria{Topics: []string{"orders"}, Groups: []string{"billing"}, Messages: []string{"order-2"}, Clients: []string{"@"}})
		var before *capture.Event
		for _, raw := range [][]byte{request, reply} {
			e := &capture.Event{Kind: capture.Frame, Conn: conn, Number: 1, Frame: new(protocol.Frame), Request: before, FromClient: before == nil}
			if e.Frame.Decode(append([]byte{0, byte(len(raw) >> 16), byte(len(raw) >> 8), byte(len(raw))}, raw...)) != nil {
				return
			}
			object, line := p.AppendJSON(nil, e, ""), p.AppendLine(nil, e, "")
			require.True(t, json.Valid(object), "%s", object)
			require.NotContains(t, string(object)+string(line), "\n")
			requirePrintable(t, string(object)+string(line))
			tally.see(e)
			tally.count(e)
			filter.Select(e, time.Time{})
			before = e
		}
		var summary strings.Builder
		total := tally.total(capture.Stats{})
		total.Print(&summary)
		requirePrintable(t, summary.String())
	})
}
