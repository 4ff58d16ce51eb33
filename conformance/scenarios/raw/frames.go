package raw

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func frameScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("frames/unknown-codes", func(s *session) {
			n, b := s.dialNameServer(), s.dialBroker()
			for _, code := range []protocol.Code{unknownCode, 0, -1, protocol.QueryBrokerOffset, protocol.NotifyConsumerIDsChanged} {
				n.gets(protocol.RequestCodeNotSupported, ask(code))
				b.gets(protocol.RequestCodeNotSupported, ask(code))
			}
			n.gets(protocol.RequestCodeNotSupported, send())
			b.gets(protocol.RequestCodeNotSupported, route("T~"))
			n.oneWay(ask(unknownCode))
			b.oneWay(ask(unknownCode))
		}),
		cases("frames/vip-port", func(s *session) {
			vip := s.dialVIP()
			vip.ok(createTopic("T~", 1))
			vip.store(send(), send().v2())
			vip.gets(protocol.RequestCodeNotSupported, pull())
			vip.gets(protocol.RequestCodeNotSupported, pull().as(protocol.LitePullMessage))
			s.dialBroker().ok(pull())
		}),
		slow("frames/malformed", func(s *session) {
			for _, dial := range []func() *conn{s.dialNameServer, s.dialBroker} {
				malformed(dial)
			}
		}),
	}
}

func malformed(dial func() *conn) {
	bystander := dial()
	probe := bystander.harmless()
	bystander.do(probe) // This shows the comparer Java's release, which a closed connection cannot.
	code := string(binary.BigEndian.AppendUint16(nil, uint16(probe.code)))
	fixed := code + "\x00\x02\x01\x00\x00\x00\x01\x00\x00\x00\x00" // with opaque 1
	json := func(header string) string {
		return framed(protocol.JSON, strings.ReplaceAll(header, "CODE", fmt.Sprint(int(probe.code))))
	}
	for _, c := range []struct{ what, bytes string }{
		{"a length over the limit", "\x01\x00\x00\x01\x00\x00\x00\x02{}"},
		{"a negative length", "\xff\xff\xff\xf0\x00\x00\x00\x02{}"},
		{"a length of 0", "\x00\x00\x00\x00"},
		{"a header longer than its frame", "\x00\x00\x00\x06\x00\x00\x00\x09{}"},
		{"an unknown codec", framed(7, `{}`)},
		{"HTTP", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"},
		{"a header that is no JSON", json(`code=CODE`)},
		{"a JSON header cut short", json(`{"code":CODE,"opaque":1,"extFields":{"a":"b`)},
		{"a code that is no number", json(`{"code":"ten","opaque":1}`)},
		{"a binary header cut short", framed(protocol.Binary, fixed[:9])},
		{"a remark past the header's end", framed(protocol.Binary, fixed+"\x00\x00\x01\x00abc")},
		{"a field past the header's end", framed(protocol.Binary, fixed+"\x00\x00\x00\x00\x00\x00\x00\x07\x00\x01k\x00\x00\x00\x09")},
		{"deep nesting", json(`{"code":CODE,"opaque":1,"x":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + `}`)},
	} {
		dial().writes(c.what, c.bytes, true)
	}
	for _, c := range []struct{ what, header string }{
		{"the fewest members", `{"code":CODE,"opaque":1}`},
		{"white space", "{ \"opaque\" : 1,\n\t\"code\" : CODE }"},
		{"numbers in quotes", `{"code":"CODE","opaque":"1","version":"317"}`},
		{"nulls", `{"code":CODE,"opaque":1,"remark":null,"extFields":null,"language":null}`},
		{"unknown members", `{"code":CODE,"opaque":1,"x":{"y":[1,true]}}`},
		{"an unknown language", `{"code":CODE,"opaque":1,"language":"COBOL"}`},
		{"fields that are no strings", `{"code":CODE,"opaque":1,"extFields":{"a":1,"b":true,"c":null}}`},
	} {
		dial().writes(c.what, json(c.header), false)
	}
	dial().writes("an unknown language byte", framed(protocol.Binary, code+"\x63"+fixed[3:]+"\x00\x00\x00\x00\x00\x00\x00\x00"), false)
	dial().writes("a reply that nobody asked for", json(`{"code":0,"flag":1,"opaque":1}`), false)
	bystander.do(probe)
}

func framed(codec protocol.Codec, header string) string {
	b := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)))
	return string(binary.BigEndian.AppendUint32(b, uint32(codec)<<24|uint32(len(header)))) + header
}

// writes sends bytes that stand for a request with opaque 1, and compares what
// becomes of the connection. closes says whether Goddard must close it.
func (c *conn) writes(what, raw string, closes bool) {
	k := c.prepare(c.harmless().body(what))
	for side, l := range c.links {
		k.halves[side].Request.Opaque = 1
		l.write([]byte(raw))
	}
	c.fence()
	if closes {
		// A server may answer the fence before it gets round to closing.
		for _, l := range c.links {
			l.await(c.t.Context(), suite.Patience/20, func() bool { return len(l.replies) > 0 })
		}
	}
	k.finish(0)
	if c.goddard && k.halves[ours].Closed != closes {
		c.fail("case", "after %s the case expects closed=%t of Goddard", what, closes)
	}
	c.close()
}
