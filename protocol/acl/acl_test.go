package acl_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

const secret = "sécret-for-tests"

// signsAsJava checks the output of testdata/Sign.java.
func signsAsJava(t *testing.T, output string) {
	checked := 0
	for line := range strings.Lines(output) {
		text, ok := strings.CutPrefix(strings.TrimSpace(line), "frame ")
		if !ok {
			continue
		}
		raw, err := hex.DecodeString(text)
		require.NoError(t, err)
		java := new(protocol.Frame)
		require.NoError(t, java.Decode(raw))
		want := java.Fields.Get(acl.SignatureField)
		require.NotEmpty(t, want)
		assert.Equal(t, want, acl.Signature(java, secret), "%q", raw)

		ours := java.Clone()
		acl.Credentials{AccessKey: "other", SecretKey: "other", SecurityToken: "other"}.Sign(ours)
		assert.NotEqual(t, want, ours.Fields.Get(acl.SignatureField))
		acl.Credentials{AccessKey: "tester", SecretKey: secret, SecurityToken: java.Fields.Get(acl.SecurityTokenField)}.Sign(ours)
		assert.ElementsMatch(t, java.Clone().Fields, ours.Clone().Fields)
		checked++
	}
	assert.Equal(t, 8, checked)
}

// TestTheRunningJava makes the fixtures again.
func TestSignaturesAreJavas(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.Len(t, files, 2)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		signsAsJava(t, string(text))
	}
}

func TestStripLeavesTheOriginalSigned(t *testing.T) {
	signed := protocol.NewRequest(protocol.Heartbeat, protocol.Fields{}.With("k", "v"), nil)
	acl.Credentials{AccessKey: "a", SecretKey: secret, SecurityToken: "t"}.Sign(signed)
	bare := *signed
	acl.Strip(&bare)
	assert.Equal(t, protocol.Fields{}.With("k", "v"), bare.Fields)
	assert.False(t, acl.IsSigned(&bare))
	assert.True(t, acl.IsSigned(signed))

	bare.Fields = bare.Fields.With(acl.AccessKeyField, "a")
	assert.Equal(t, acl.Signature(&bare, secret), acl.Signature(signed, secret, acl.SecurityTokenField))
}
