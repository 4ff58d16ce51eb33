package display

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// checkWords compares what reads a word at a time with what the bytes give one by one.
func checkWords(t *testing.T, text []byte) {
	want := []byte(`x"`)
	for _, r := range string(text) {
		want = appendEscaped(want, r)
	}
	got := AppendQuoted([]byte("x"), text, 0)
	require.Equal(t, string(want)+`"`, string(got))
	var back string
	require.NoError(t, json.Unmarshal(got[1:], &back))
	require.Equal(t, string(bytes.Runes(text)), back)

	separator := bytes.IndexAny(text, ":=\x01")
	if separator < 0 {
		separator = len(text)
	}
	require.Equal(t, separator, nextSeparator(text, 0), "%q", text)
	require.Equal(t, endsAsSecret(text), Secret(text), "%q", text)
}

func TestEveryByteIsFoundAtEveryPlaceInAWord(t *testing.T) {
	for _, filler := range []string{"a", `"`, `\`, "~", " ", ";", "\x00", "\xff"} {
		for c := range 256 {
			for at := range 2*wordSize + 1 {
				text := bytes.Repeat([]byte(filler), 2*wordSize+1)
				text[at] = byte(c)
				checkWords(t, text)
			}
		}
	}
}

func TestEveryEndingOfASecretPassesTheQuickCheck(t *testing.T) {
	for _, ending := range secretEndings {
		last := len(ending) - 1
		for _, name := range []string{ending, "my" + strings.ToUpper(ending), ending + "_", ending[:last] + "-" + ending[last:]} {
			assert.True(t, Secret(name), name)
		}
	}
}

func FuzzWords(f *testing.F) {
	f.Add([]byte(`{"item":"01234\\56789","pass_word":"é` + "\x01\n\x7f\u202e\U000e0001\xff" + `""""""""""""}`))
	f.Fuzz(checkWords)
}

func FuzzMask(f *testing.F) {
	f.Add(`{"password":"a\\","b":"{\"token\":\"x\"}"}` + "\nsecret=\\\n\x02pwd\x01")
	f.Fuzz(func(t *testing.T, text string) {
		original := []byte(text)
		Mask(original)
		require.Equal(t, text, string(original))
	})
}
