package front

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// elsewhere is an address for documentation, which only PROXY headers name.
const elsewhere = "192.0.2.7:5000"

const (
	usersProvider    = "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
	policiesProvider = "org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider"
)

func usersOn() settings {
	return settings{
		"authenticationEnabled": "true", "authorizationEnabled": "true", "initAuthenticationUser": `{"username":"root","password":"root-secret"}`,
	}
}

func asRoot(cfg *conf.Proxy) { cfg.InnerClientAuthenticationCredentials = credentialsOf("root") }

// grantByAddress lets the user "app" send to three topics, each from the addresses that it is named for.
func grantByAddress(root *client) {
	root.must(asking(protocol.AuthCreateUser, &header.UserName{Name: "app"}, &body.User{Name: "app", Password: "app-secret", Type: "Normal"}))
	var entries []body.PolicyEntry
	for topic, from := range map[string][]string{"FromProxy": {"127.0.0.0/8"}, "FromClient": {"192.0.2.0/24"}, "FromAll": nil} {
		root.must(creating(topic, ""))
		entries = append(entries, body.PolicyEntry{Resource: "Topic:" + topic, Actions: []string{"Pub"}, SourceIPs: from, Decision: "Allow"})
	}
	grant := asking(protocol.AuthCreateACL, nil, &body.ACL{Subject: "User:app", Policies: []body.Policy{{Type: "Custom", Entries: entries}}})
	grant.Fields = grant.Fields.With("subject", "User:app")
	root.must(grant)
}

// checkRightsByAddress is for a front whose broker has had grantByAddress.
func checkRightsByAddress(t *testing.T, front string, believed bool) {
	c := connectFrom(t, front, elsewhere)
	sent := func(c *client, topic string) bool {
		req := sending("broker-a", topic, "text")
		req.Remark = []byte("forwarded for 127.0.0.1:1")
		resp := c.do(req)
		assert.Contains(t, []protocol.Code{protocol.Success, protocol.NoPermission}, resp.Code, "%s", resp.Remark)
		return resp.Code == protocol.Success
	}
	assert.False(t, sent(c, "FromAll"))
	assert.True(t, sent(c.as("app"), "FromAll"))
	assert.False(t, sent(c.as("app"), "FromProxy"))
	assert.Equal(t, believed, sent(c.as("app"), "FromClient"))
	assert.Equal(t, protocol.NoPermission, c.as("app").do(joining("one", "g", "FromAll")).Code)
}

func TestTheBrokerChecksClientsOfAProxyThatChecksNothing(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, standalone.Options{Settings: usersOn(), GRPCPort: -1})
	grantByAddress(connect(t, cluster.BrokerAddr()).as("root"))
	checkRightsByAddress(t, startProxy(t, cluster.NamesrvAddr()).RemotingAddr(), false)
	checkRightsByAddress(t, startProxy(t, cluster.NamesrvAddr(), asRoot).RemotingAddr(), true)
}

func TestTheBrokerChecksClientsInBothModes(t *testing.T) {
	t.Parallel()
	inBothModes(t, usersOn(), func(t *testing.T, cluster *standalone.Cluster, front string) {
		grantByAddress(connect(t, cluster.BrokerAddr()).as("root"))
		c := connect(t, front)
		assert.Equal(t, protocol.NoPermission, c.do(sending("broker-a", "FromAll", "text")).Code)
		assert.Equal(t, protocol.NoPermission, c.as("app").do(sending("broker-a", "FromClient", "text")).Code)
		c.as("app").must(sending("broker-a", "FromAll", "text"))
	})
}

const accounts = `accounts:
- accessKey: application
  secretKey: application-secret
  admin: true
- accessKey: listed-account
  secretKey: nobody-knows-this
  whiteRemoteAddress: 127.0.0.1
  admin: true
`

const globalWhiteList = "globalWhiteRemoteAddresses:\n- 127.0.0.1\n"

func TestAWhiteListThatHasTheProxyDoesNotHaveItsClients(t *testing.T) {
	t.Parallel()
	for _, file := range []string{accounts, globalWhiteList + accounts} {
		home := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(home, "conf"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, "conf", "plain_acl.yml"), []byte(file), 0o600))
		cluster := startCluster(t, standalone.Options{Settings: settings{"aclEnable": "true", "rocketmqHome": home}, GRPCPort: -1})
		connect(t, cluster.BrokerAddr()).as("listed-account").must(sending("broker-a", "Orders", "with a wrong signature"))

		c := connectFrom(t, startProxy(t, cluster.NamesrvAddr()).RemotingAddr(), elsewhere)
		assert.ErrorContains(t, c.do(sending("broker-a", "Orders", "text")).Err(), "access denied")
		assert.ErrorContains(t, c.as("listed-account").do(sending("broker-a", "Orders", "text")).Err(), "access denied")
		c.as("application").must(sending("broker-a", "Orders", "text"))
	}
}

func TestAProxyChecksClientsForABrokerThatOnlyKeepsUsers(t *testing.T) {
	t.Parallel()
	keys := settings{
		"initAuthenticationUser":         usersOn()["initAuthenticationUser"],
		"authenticationMetadataProvider": usersProvider, "authorizationMetadataProvider": policiesProvider,
	}
	cluster := startCluster(t, standalone.Options{Settings: keys, GRPCPort: -1})
	root := connect(t, cluster.BrokerAddr()).as("root")
	grantByAddress(root)
	front := startProxy(t, cluster.NamesrvAddr(), asRoot, func(cfg *conf.Proxy) { cfg.AuthenticationEnabled, cfg.AuthorizationEnabled = true, true }).RemotingAddr()
	checkRightsByAddress(t, front, true)

	// An outcome is judged by its half message's topic, and not by the one that it names.
	for topic, want := range map[string]protocol.Code{"FromAll": protocol.Success, "Secret": protocol.NoPermission} {
		var stored header.SendReply
		require.NoError(t, header.Decode(root.must(sending("broker-a", topic, "half", message.PropTransaction, "true")).Fields, &stored))
		id, err := message.ParseOffsetID(stored.MessageID)
		require.NoError(t, err)
		h := header.EndTransaction{Half: header.Half{QueueOffset: stored.QueueOffset, LogOffset: id.LogOffset}, ProducerGroup: "p", Outcome: int32(message.Committed)}
		end := ofBroker("broker-a", protocol.EndTransaction, &h)
		end.Fields = end.Fields.With("topic", "FromAll")
		resp := connect(t, front).as("app").do(end)
		assert.Equal(t, want, resp.Code, "%s", resp.Remark)
	}
}
