package proxyaccess

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// sendByFront returns the remark of a refusal, or "".
func (c *cluster) sendByFront(credentials acl.Credentials, host, topic string) string {
	wire := remoting.Config{Dial: c.dialerAt(host)}
	if credentials.AccessKey != "" {
		wire.Sign = credentials.Sign
	}
	client := remoting.NewClient(wire, nil)
	defer client.Close() //nolint:errcheck // it never fails
	h := header.Send{ProducerGroup: []byte("p"), Topic: []byte(topic), BrokerName: []byte(brokerName(0))}
	resp, err := client.Call(c.t.Context(), c.remotingAddr, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte("x")))
	require.NoError(c.t, err)
	if resp.Code == protocol.Success {
		return ""
	}
	assert.Equal(c.t, protocol.NoPermission, resp.Code)
	return string(resp.Remark)
}

func TestTheRemotingFrontIsChecked(t *testing.T) {
	for name, on := range map[string]struct{ broker, proxy keys }{
		"by the broker": {withACL2(), nil},
		"by the proxy":  {keepingUsers(), checking()},
		"by both":       {withACL2(), checking()},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, on.broker, on.proxy, func(t *testing.T, c *cluster) {
				c.createUser(0, "the-clerk", "Topic:Mine Pub 10.0.4.0/24 10.0.1.0/24 10.0.2.0/24") // with the servers' own
				tenant, clerk := credentialsOf("the-tenant"), credentialsOf("the-clerk")
				assert.Empty(t, c.sendByFront(tenant, clientHost, "Mine"))
				assert.Empty(t, c.sendByFront(clerk, "10.0.4.1", "Mine"))
				assert.Contains(t, c.sendByFront(clerk, clientHost, "Mine"), "from "+clientHost)
				assert.Contains(t, c.sendByFront(tenant, clientHost, "Theirs"), "no policy allows it")
				assert.Contains(t, c.sendByFront(acl.Credentials{}, clientHost, "Mine"), "has no AccessKey")
				assert.Contains(t, c.sendByFront(acl.Credentials{AccessKey: "operator", SecretKey: "guess"}, clientHost, "Mine"), "the signature is not")
			})
		})
	}
}
