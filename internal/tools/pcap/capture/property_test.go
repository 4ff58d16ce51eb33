package capture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

// A script is a known conversation, and the capture of it in random segments.
type script struct {
	*synth.Capture
	first [2]uint32   // the sequence number of each side's first byte
	sent  [2][]byte   // each side's stream
	said  [2][]string // its frames
}

const handshake = 3 // packets

func newScript(random *rand.Rand) *script {
	s := &script{Capture: synth.New()}
	conn := s.Join(client, broker)
	for side := range conn.Seq {
		// Both sides cross the wrap, or the middle at which signed numbers do.
		conn.Seq[side] = uint32(random.IntN(2))<<31 - uint32(1+random.IntN(1500))
		s.first[side] = conn.Seq[side] + 1
	}
	conn.Open()
	say := func(side int, f *protocol.Frame) {
		f.Codec, f.Body = protocol.Codec(random.IntN(2)), make([]byte, random.IntN(400))
		for i := range f.Body {
			f.Body[i] = byte(random.IntN(256) * random.IntN(2))
		}
		s.said[side] = append(s.said[side], string(f.AppendTo(nil)))
		s.sent[side] = f.AppendTo(s.sent[side])
	}
	flush := func(side int) {
		for rest := s.sent[side][conn.Seq[side]-s.first[side]:]; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN([]int{4, 40, 1400}[random.IntN(3)]))
			conn.Segment(side, synth.ACK, rest[:n])
			rest = rest[n:]
		}
	}
	var opaques [2]int32 // both sides use the same ones
	for range 6 {
		side, n := random.IntN(4)/3, 1+random.IntN(3)
		for range n {
			f := synth.Request(protocol.GetConsumerRunningInfo, "", "id", fmt.Sprint(side, opaques[side]), "text", "é\x01\"")
			f.Opaque = opaques[side]
			opaques[side]++
			say(side, f)
		}
		flush(side)
		for _, back := range random.Perm(n) {
			opaque := opaques[side] - 1 - int32(back)
			f := synth.Reply(0, "", "id", fmt.Sprint(side, opaque))
			f.Opaque = opaque
			say(1-side, f)
		}
		flush(1 - side)
	}
	conn.Close(random.IntN(2))
	return s
}

func (s *script) side(p synth.Packet) int { return either(p.Src.String() == client, synth.Client) }

// disturb repeats packets, also with other boundaries, and moves them about.
func (s *script) disturb(random *rand.Rand) {
	for _, p := range s.Packets[handshake:] {
		if random.IntN(5) > 0 {
			continue
		}
		if side := s.side(p); len(p.Payload) > 0 && random.IntN(2) == 0 {
			end := int(p.Seq-s.first[side]) + len(p.Payload)
			start := random.IntN(end)
			p.Seq, p.Payload = s.first[side]+uint32(start), s.sent[side][start:end]
		}
		s.Packets = slices.Insert(slices.Clone(s.Packets), handshake+random.IntN(len(s.Packets)-handshake), p)
	}
	rest, reach := s.Packets[handshake:], 1+random.IntN(len(s.Packets))
	for i := range rest {
		j := i + random.IntN(min(reach, len(rest)-i))
		rest[i], rest[j] = rest[j], rest[i]
	}
	for i := range s.Packets {
		s.Packets[i].Time = s.Now.Add(time.Duration(i) * time.Millisecond)
	}
}

func bySide(events []*Event) (sides [2][]*Event) {
	for _, e := range events {
		side := either(e.FromClient, synth.Client)
		sides[side] = append(sides[side], e)
	}
	return sides
}

func TestAnySegmentsGiveTheSameFrames(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 4))
		s := newScript(random)
		s.disturb(random)
		events := read(t, s.Capture)
		for side, events := range bySide(events) {
			require.Equal(t, s.said[side], frames(events), "seed %d", seed)
		}
		require.Equal(t, 2+len(s.said[0])+len(s.said[1]), len(events), "seed %d: %q", seed, outline(events))
		require.True(t, slices.IsSortedFunc(events, byTime), "seed %d", seed)
		for _, e := range events {
			if e.Kind == Frame && e.Frame.IsResponse() {
				require.NotNil(t, e.Request, "seed %d", seed)
				require.Equal(t, e.Request.Frame.Fields.Get("id"), e.Frame.Fields.Get("id"), "seed %d", seed)
			}
		}
	}
}

func byTime(a, b *Event) int { return a.Time.Compare(b.Time) }

func TestAGapCostsOnlyTheFramesThatItTouches(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 5))
		s := newScript(random)
		var lost [2][]bool
		var missing int64
		for side := range lost {
			lost[side] = make([]bool, len(s.sent[side]))
		}
		s.Packets = slices.DeleteFunc(s.Packets, func(p synth.Packet) bool {
			side := s.side(p)
			at := int(p.Seq - s.first[side])
			// The first frames stay, as gaps are reported only once the protocol is known.
			if len(p.Payload) == 0 || at < len(s.said[side][0]) || random.IntN(8) > 0 {
				return false
			}
			for i := range p.Payload {
				lost[side][at+i] = true
			}
			missing += int64(len(p.Payload))
			return true
		})
		events := read(t, s.Capture)
		for side, events := range bySide(events) {
			var want []string
			at := 0
			for _, f := range s.said[side] {
				if !slices.Contains(lost[side][at:at+len(f)], true) {
					want = append(want, f)
				}
				at += len(f)
			}
			require.Equal(t, want, frames(events), "seed %d", seed)
		}
		for _, e := range events {
			if e.Kind == Gap {
				missing -= e.Size
			}
		}
		require.Zero(t, missing, "seed %d: %q", seed, outline(events))
		require.True(t, slices.IsSortedFunc(events, byTime), "seed %d", seed)
	}
}
