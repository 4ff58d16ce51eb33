package rpc

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"
)

// blocks encodes calls whose fields repeat, change, and push one another out of the table.
func blocks(random *rand.Rand, n int) (encoded [][]byte, fields [][]hpack.HeaderField) {
	var out bytes.Buffer
	encoder := hpack.NewEncoder(&out)
	for range n {
		out.Reset()
		if random.IntN(20) == 0 {
			encoder.SetMaxDynamicTableSize(uint32(random.IntN(4097)))
		}
		list := []hpack.HeaderField{
			{Name: ":path", Value: fmt.Sprint("/", random.IntN(4))}, {Name: "client", Value: "one"},
			{Name: "request", Value: strings.Repeat(fmt.Sprint(random.Int()), 9)}, {Name: "token", Value: "secret", Sensitive: true},
		}
		for _, f := range list {
			_ = encoder.WriteField(f)
		}
		encoded, fields = append(encoded, bytes.Clone(out.Bytes())), append(fields, list)
	}
	return encoded, fields
}

func TestATableThatStartsLateKnowsLessAndNothingWrong(t *testing.T) {
	for seed := range uint64(50) {
		encoded, fields := blocks(rand.New(rand.NewPCG(seed, 0)), 100)
		start := int(seed % 25)
		var table Table
		clients := 0
		for i := start; i < len(encoded); i++ {
			var h Headers
			require.NoError(t, table.Read(encoded[i], &h), seed)
			require.Subset(t, fields[i], h.Fields)
			require.Equal(t, len(fields[i]), len(h.Fields)+h.Unknown)
			require.False(t, start == 0 && h.Unknown > 0)
			if h.Get("client") != "" {
				clients++
			}
		}
		assert.Greater(t, clients, 40, "a field is known again once the sender's table has lost it")
	}
}

func TestHeadersAreLimitedAsTheyAreDecoded(t *testing.T) {
	var out bytes.Buffer
	encoder := hpack.NewEncoder(&out)
	for range 100 {
		require.NoError(t, encoder.WriteField(hpack.HeaderField{Name: "a", Value: strings.Repeat("b", 1000)}))
	}
	assert.ErrorIs(t, new(Table).Read(out.Bytes(), new(Headers)), errTooLong)
}

func TestTimeout(t *testing.T) {
	for text, want := range map[string]time.Duration{"2999000u": 2999 * time.Millisecond, "3S": 3 * time.Second, "99999999H": 24 * time.Hour, "3": 0, "-1S": 0, "": 0} {
		assert.Equal(t, want, (&Headers{Fields: []hpack.HeaderField{{Name: "grpc-timeout", Value: text}}}).Timeout(), text)
	}
}

func FuzzTable(f *testing.F) {
	encoded, _ := blocks(rand.New(rand.NewPCG(1, 0)), 2)
	f.Add(encoded[0])
	f.Add(encoded[1])
	f.Fuzz(func(t *testing.T, block []byte) {
		var h Headers
		err := new(Table).Read(block, &h)
		oracle := hpack.NewDecoder(defaultTable, nil)
		want, wrong := oracle.DecodeFull(block)
		if wrong == nil && err == nil {
			want = slices.DeleteFunc(want, func(f hpack.HeaderField) bool { return f.Name == "" })
			require.True(t, slices.Equal(want, h.Fields))
		} else if wrong == nil {
			require.ErrorIs(t, err, errTooLong)
		}
	})
}
