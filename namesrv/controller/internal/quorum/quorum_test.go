package quorum

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

func member(self string) Identity {
	return Identity{Format: format, Group: "q", Self: self, Members: []string{"n0", "n1"}, Origin: "aa"}
}

func TestOnlyAMemberOfTheSameQuorumIsAdmitted(t *testing.T) {
	for want, change := range map[string]func(*hello){
		"":               func(h *hello) { h.From.Origin = "" }, // its store was wiped
		"has format 2":   func(h *hello) { h.From.Format = 2 },
		`of group "p"`:   func(h *hello) { h.From.Group = "p" },
		"wants member":   func(h *hello) { h.To = "n2" },
		"does not agree": func(h *hello) { h.From.Members = []string{"n0", "n1", "n2"} },
		`caller, "n0"`:   func(h *hello) { h.From.Self = "n0" },
		"different stat": func(h *hello) { h.From.Origin = "bb" },
	} {
		h := hello{From: member("n1"), To: "n0"}
		change(&h)
		refusal := member("n0").admits(h)
		assert.Contains(t, refusal, want)
		assert.Equal(t, want == "", refusal == "")
	}
}

func FuzzHello(f *testing.F) {
	var seed bytes.Buffer
	require.NoError(f, writeJSON(&seed, "", hello{From: member("n1"), To: "n0"}))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		var h hello
		if readJSON(bytes.NewReader(data), &h) == nil && member("n0").admits(h) == "" {
			require.Equal(t, "n1", h.From.Self)
		}
	})
}

func FuzzDecodeChange(f *testing.F) {
	f.Add(encodeChange(election.Change{Name: "a", Group: &election.Group{Cluster: "C", Name: "a", NextID: 2, Members: []election.Member{{ID: 1, Addr: "h:1"}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, err := decodeChange(data); err == nil {
			second, err := decodeChange(encodeChange(first))
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}
