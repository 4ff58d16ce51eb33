package dledger

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// pushOfRandomBodies returns an APPEND of so many entries, each with a body of a size.
func pushOfRandomBodies(count, size int) *Push {
	p := &Push{Head: Head{Group: "broker-a", From: "n0", To: "n1", Leader: "n0", Term: 3, Code: OK}, Type: Append, CommitIndex: 999_999, Batch: count > 1}
	random, body := rand.NewChaCha8([32]byte{}), make([]byte, size)
	for i := range int64(count) {
		_, _ = random.Read(body) // it never fails
		p.Entries = append(AppendHeader(p.Entries, 1_000_000+i, 3, 1<<30+int64(len(p.Entries)), size), body...)
	}
	return p
}

// BenchmarkPush counts the bytes of the entries, whose bodies are like the record of a 1 KiB message.
func BenchmarkPush(b *testing.B) {
	for _, count := range []int{1, 64} {
		p := pushOfRandomBodies(count, 1250)
		text := p.AppendTo(nil)
		run := func(name string, once func() (*Push, error)) {
			b.Run(fmt.Sprintf("%s/%d", name, count), func(b *testing.B) {
				b.ReportAllocs()
				b.SetBytes(int64(len(p.Entries)))
				for b.Loop() {
					if _, err := once(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("encode", func() (*Push, error) {
			text = p.AppendTo(text[:0])
			return p, nil
		})
		run("decode", func() (*Push, error) { return DecodePush(text) })
		spaced := append([]byte(" "), text...)
		run("decode-unusual", func() (*Push, error) { return DecodePush(spaced) })
	}
}
