package ha_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/ha"
)

type sample struct {
	name, wire string
	frame      ha.Frame
}

// Package capture checks these layouts against recordings of Java's brokers.
func samples() []sample {
	const c = ha.Controller
	return []sample{
		{"HA_REPORT", "00000000000000f4", ha.Frame{Kind: ha.Report, Offset: 244}},
		{"HA_HEARTBEAT", "00000000000000f4 00000000", ha.Frame{Kind: ha.Transfer, Offset: 244}},
		{"HA_TRANSFER", "0000000100000000 00000002 6869", ha.Frame{Kind: ha.Transfer, Offset: 1 << 32, Data: []byte("hi")}},
		{"HA_HELLO", "00000001 0001 0000 0000000000000002", ha.Frame{Stream: c, Kind: ha.Hello, BrokerID: 2, FromLastFile: true}},
		{"HA_HELLO", "00000001 0000 0001 0000000000000003", ha.Frame{Stream: c, Kind: ha.Hello, BrokerID: 3, AsyncLearner: true}},
		{"HA_HANDSHAKE", "00000001 00000018 0000000000000200 00000002 00000001 0000000000000000 00000002 0000000000000100", ha.Frame{
			Stream: c, Kind: ha.Handshake, Offset: 512, Epoch: ha.Epoch{Number: 2}, Epochs: []ha.Epoch{{Number: 1}, {Number: 2, Start: 256}},
		}},
		{"HA_REPORT", "00000002 00000000000000f4", ha.Frame{Stream: c, Kind: ha.Report, Offset: 244}},
		{"HA_TRANSFER", "00000002 00000002 0000000000000200 00000002 0000000000000100 0000000000000180 6869", ha.Frame{
			Stream: c, Kind: ha.Transfer, Offset: 512, Epoch: ha.Epoch{Number: 2, Start: 256}, Confirmed: 384, Data: []byte("hi"),
		}},
	}
}

func unhex(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return b
}

func fromSlave(f ha.Frame) bool { return f.Kind == ha.Report || f.Kind == ha.Hello }

func TestLayouts(t *testing.T) {
	for _, s := range samples() {
		wire := unhex(t, s.wire)
		assert.Equal(t, wire, s.frame.AppendTo(nil))
		got, size, err := s.frame.Stream.Decode(append(wire, "next"...), fromSlave(s.frame))
		require.NoError(t, err)
		assert.Equal(t, s.frame, got)
		assert.Equal(t, s.name, got.Name())
		assert.Len(t, wire, size)
		for n := range wire {
			_, size, err := s.frame.Stream.Decode(wire[:n], fromSlave(s.frame))
			require.NoError(t, err)
			assert.Zero(t, size, "%s cut to %d bytes", s.wire, n)
		}
	}
}

func TestMalformed(t *testing.T) {
	for wire, stream := range map[string]ha.Stream{
		"0000000000000000 00400001":                   ha.Classic,
		"0000000000000000 ffffffff":                   ha.Classic,
		"00000007":                                    ha.Controller,
		"00000001 0000000d 0000000000000000 00000001": ha.Controller,
	} {
		_, _, err := stream.Decode(unhex(t, wire), false)
		assert.ErrorIs(t, err, ha.ErrMalformed, wire)
	}
}

func FuzzDecode(f *testing.F) {
	for _, s := range samples() {
		f.Add(unhex(f, s.wire), s.frame.Stream == ha.Controller, fromSlave(s.frame))
	}
	f.Fuzz(func(t *testing.T, b []byte, controller, slave bool) {
		stream := ha.Classic
		if controller {
			stream = ha.Controller
		}
		frame, size, err := stream.Decode(b, slave)
		if err != nil || size == 0 {
			return
		}
		again, n, err := stream.Decode(frame.AppendTo(nil), slave)
		require.NoError(t, err)
		require.Equal(t, size, n)
		require.Equal(t, frame, again)
	})
}
