package acl

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

// The sums are from `printf DATE | openssl dgst -sha1 -hmac secret`.
const (
	basicDate, basicSum = "20260102T030405Z", "b8233e003c697c8c4218a6afc2bc397a08e8f645"
	rustDate, rustSum   = "2026-01-02T03:04:05.123456789+08:00", "0e72df4fddffc13d4a50a20daa11b3fb56e2289b"
)

func authorization(credential, signature string) string {
	return "MQv2-HMAC-SHA1 Credential=" + credential + ", SignedHeaders=x-mq-date-time, Signature=" + signature
}

func TestEverySDKsFormOfSignature(t *testing.T) {
	for _, c := range [][3]string{
		{"user", strings.ToUpper(basicSum), basicDate},
		{"user//Rocketmq", basicSum, basicDate},
		{"user", rustSum, rustDate},
	} {
		s, err := ParseCall(authorization(c[0], c[1]), c[2])
		require.NoError(t, err, c)
		assert.Equal(t, "user", s.AccessKey)
		assert.True(t, s.Verify("secret"), c)
		assert.False(t, s.Verify("secreT"), c)
	}
	header, date := Credentials{AccessKey: "user", SecretKey: "secret"}.SignCall(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC))
	assert.Equal(t, authorization("user", strings.ToUpper(basicSum)), header)
	assert.Equal(t, basicDate, date)
}

func TestAMalformedSignatureIsNamed(t *testing.T) {
	good := authorization("user", basicSum)
	for _, c := range [][3]string{
		{"Bearer hunter2", basicDate, "does not begin"},
		{authorization("", basicSum), basicDate, "no access key"},
		{authorization("/region", basicSum), basicDate, "no access key"},
		{authorization("user", basicSum[2:]), basicDate, "hexadecimal"},
		{authorization("user", basicSum+"00"), basicDate, "hexadecimal"},
		{authorization("user", "g"+basicSum[1:]), basicDate, "hexadecimal"},
		{good, "", "not a date"},
		{good, basicDate + "x", "not a date"},
		{good, "20260102T030405.1Z", "not a date"},
		{good, "2026-01-02T03:04:05." + strings.Repeat("1", 40) + "Z", "not a date"},
	} {
		s, err := ParseCall(c[0], c[1])
		require.ErrorContains(t, err, c[2], c)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.False(t, s.Verify("secret"))
	}
}

func TestARequestsSignatureSignsNoCall(t *testing.T) {
	req := protocol.NewRequest(protocol.GetBrokerConfig, nil, nil)
	Credentials{AccessKey: "user", SecretKey: "secret"}.Sign(req)
	signature, _ := req.Fields.Lookup(SignatureField)
	sum, err := base64.StdEncoding.DecodeString(string(signature))
	require.NoError(t, err)
	require.Equal(t, sumOf("user", "secret"), sum, "the text that the request's signature covers")
	_, err = ParseCall(authorization("user", hex.EncodeToString(sum)), "user")
	assert.ErrorContains(t, err, "not a date")
}

func FuzzParseCall(f *testing.F) {
	f.Add(authorization("user//Rocketmq", basicSum), basicDate)
	f.Add(authorization("user", rustSum), rustDate)
	f.Fuzz(func(t *testing.T, header, date string) {
		s, err := ParseCall(header, date)
		if err != nil {
			require.Zero(t, s)
			return
		}
		require.NotEmpty(t, s.AccessKey)
		require.Regexp(t, `^[0-9TZ:.,+-]{16,35}$`, date)
		if s.Verify("secret") {
			require.Contains(t, strings.ToLower(header), hex.EncodeToString(sumOf(date, "secret")))
		}
	})
}
