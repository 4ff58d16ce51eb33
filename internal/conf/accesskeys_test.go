package conf

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCredentialsAreNeverShown(t *testing.T) {
	path := filepath.Join(t.TempDir(), "broker.conf")
	for line, good := range map[string]bool{
		`initAuthenticationUser={"username":"root","password":"hunter2 #"}  `:             true,
		`innerClientAuthenticationCredentials={"accessKey":"root","secretKey":"hunter2"}`: true,
		`initAuthenticationUser={"username":"root","password":hunter2}`:                   false,
		`initAuthenticationUser={"user":"root","password":"hunter2"}`:                     false,
	} {
		require.NoError(t, os.WriteFile(path, []byte(line), 0o600))
		b, report, err := LoadBroker(Sources{File: path})
		require.Equal(t, good, err == nil, line)
		shown := fmt.Sprint(report, err)
		if good {
			assert.Contains(t, b.InitAuthenticationUser.SecretKey+b.InnerClientAuthenticationCredentials.SecretKey, "hunter2")
			_, _, err = b.Changed([]byte(line))
			assert.ErrorIs(t, err, ErrForbidden)
			shown += b.Text() + b.Listing(false) + err.Error()
		}
		assert.NotContains(t, shown, "hunter2")
	}
}

func TestACLFilesAreWhereJavaLooks(t *testing.T) {
	for env, want := range map[string]string{
		"A=b":                "/key conf/plain_acl.yml",
		"ROCKETMQ_HOME=/env": "/env conf/plain_acl.yml",
		"JAVA_OPT=-Drocketmq.home.dir=/option -Drocketmq.acl.plain.file=/conf/my.yml": "/option /conf/my.yml",
	} {
		b, _, err := LoadBroker(Sources{Getenv: environment(env), Settings: map[string]string{"aclEnable": "true", "rocketmqHome": "/key"}})
		require.NoError(t, err)
		assert.Equal(t, want, b.RocketmqHome+" "+b.PlainACLFile)
	}
}
