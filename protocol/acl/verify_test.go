package acl

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

func TestVerifierAgreesWithSignature(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"", "a", "b", "ab", "é", "\ue000", "\uffff", "\U00010000", "\ud7ff", "topic", "Z"}
	word := func() []byte { return []byte(words[random.IntN(len(words))]) }
	var v Verifier
	for range 2000 {
		f, secret := protocol.NewRequest(protocol.SendMessage, nil, word()), "s"+string(word())
		for range random.IntN(20) { // with keys that repeat
			f.Fields = append(f.Fields, protocol.Field{Key: word(), Value: word()})
		}
		Credentials{AccessKey: "me", SecretKey: secret}.Sign(f)
		require.True(t, v.Verify(f, secret), "%q", f.Fields)
		require.False(t, v.Verify(f, secret+"x"))
		f.Fields = append(f.Fields, protocol.Field{Key: word(), Value: []byte("added")})
		require.False(t, v.Verify(f, secret))
	}
}

func TestOnlyOldClientsMayAddToAQuery(t *testing.T) {
	f := protocol.NewRequest(protocol.QueryMessage, protocol.Fields{}.With("topic", "T"), nil)
	Credentials{AccessKey: "me", SecretKey: "secret"}.Sign(f)
	f.Fields = f.Fields.With(uniqueQueryField, "true")
	var v Verifier
	f.Version = protocol.V4_9_4
	assert.False(t, v.Verify(f, "secret"))
	f.Version = 399
	assert.True(t, v.Verify(f, "secret"))
}

func BenchmarkVerifySend(b *testing.B) {
	var fields protocol.Fields
	for _, key := range "mabcdefghijkn" {
		fields = fields.With(string(key), "some value")
	}
	f := protocol.NewRequest(protocol.SendMessageV2, fields, make([]byte, 1024))
	Credentials{AccessKey: "me", SecretKey: "secret"}.Sign(f)
	var v Verifier
	for b.Loop() {
		if !v.Verify(f, "secret") {
			b.Fatal("refused")
		}
	}
}
