//go:build conformance

package protocol_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
)

var record = flag.Bool("record", false, "replace testdata/*.frames with what Java says now")

// TestJavaLive has Java's client, broker and name server talk through a relay,
// and checks their frames. To keep them as the fixtures:
//
//	go test -tags conformance ./protocol -run TestJavaLive -record
func TestJavaLive(t *testing.T) {
	runs := []struct {
		name        string
		codec       protocol.Codec
		born, store string
	}{
		{"json-born4-store4", protocol.JSON, "127.0.0.1", "127.0.0.1"},
		{"binary-born6-store6", protocol.Binary, "::1", "::1"},
		{"json-born4-store6", protocol.JSON, "127.0.0.1", "::1"},
	}
	for _, version := range oracle.References() {
		for _, run := range runs {
			name := version + "-" + run.name
			t.Run(name, func(t *testing.T) {
				frames := converse(t, version, run.codec, run.born, run.store)
				if *record {
					require.NoError(t, os.WriteFile(filepath.Join("testdata", name+".frames"), frames, 0o644))
				}
				checkRoundTrip(t, frames)
				checkBuilt(t, name, frames)
			})
		}
	}
}

func converse(t *testing.T, version string, codec protocol.Codec, born, store string) []byte {
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	java := oracle.Java{Release: release, Options: append(oracle.QuickStart(), "-Drocketmq.serialize.type="+codec.String())}
	start := func(command func(oracle.Node) oracle.Command, node oracle.Node) oracle.Node {
		node, _ = oracletest.Launch(t, command, node)
		return node
	}
	tape := &tape{kept: map[string]int{}}
	nameServer := start(java.NameServer, oracle.Node{})
	// 5.5.0 creates no group whose retry topic needs a V2 record, but serves one that it inherits.
	inheriting := func(node oracle.Node) oracle.Command {
		command, group := java.Broker(node), strings.Repeat("g", 130)
		command.Files["store/config/subscriptionGroup.json"] = fmt.Sprintf(`{"subscriptionGroupTable":{%q:{"groupName":%[1]q}}}`, group)
		return command
	}
	broker := start(inheriting, oracle.Node{
		Host:        born,
		NameServers: []string{tape.relay(t, nameServer.Addr(), "", "")},
		Settings:    oracle.Settings{"brokerIP1": store},
	})
	brokerRelay := tape.relay(t, broker.Addr(), "", "")
	nameServerRelay := tape.relay(t, nameServer.Addr(), store+":"+strconv.Itoa(broker.Port), brokerRelay)

	program, err := filepath.Abs("testdata/Talk.java")
	require.NoError(t, err)
	out, err := oracle.Output(t.Context(), java.Main(oracle.Node{Dir: t.TempDir(), NameServers: []string{nameServerRelay}}, program, brokerRelay))
	require.NoError(t, err, out)
	tape.mu.Lock()
	defer tape.mu.Unlock()
	return bytes.Clone(tape.frames)
}

// tape holds frames as Java wrote them, end to end.
type tape struct {
	mu     sync.Mutex
	frames []byte
	kept   map[string]int
}

// keep passes over repeats of what servers and clients say on timers.
func (tp *tape) keep(raw []byte) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	var f protocol.Frame
	if f.Decode(raw) == nil {
		kind := fmt.Sprint(f.Code, f.Flag, f.Fields == nil, len(f.Fields), len(f.Remark))
		if f.Code != protocol.RegisterBroker {
			kind += fmt.Sprint(len(f.Body), f.Fields.Get("i"), f.Fields.Get("msgId"), f.Fields.Get("key"))
		}
		if tp.kept[kind]++; tp.kept[kind] > 1 {
			return
		}
	}
	tp.frames = append(tp.frames, raw...)
}

// relay forwards connections to target. In the bodies that it passes on, but
// not on the tape, it puts the address to in place of from.
func (tp *tape) relay(t *testing.T, target, from, to string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pump := func(dst, src net.Conn) {
		defer func() { _ = dst.Close() }()
		for {
			raw := make([]byte, 4)
			if _, err := io.ReadFull(src, raw); err != nil {
				return
			}
			raw = append(raw, make([]byte, binary.BigEndian.Uint32(raw))...)
			if _, err := io.ReadFull(src, raw[4:]); err != nil {
				return
			}
			tp.keep(raw)
			raw = bytes.ReplaceAll(raw, []byte(`"`+from+`"}`), []byte(`"`+to+`"}`))
			binary.BigEndian.PutUint32(raw, uint32(len(raw)-4))
			if _, err := dst.Write(raw); err != nil {
				return
			}
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go pump(client, server)
			go pump(server, client)
		}
	}()
	return listener.Addr().String()
}
