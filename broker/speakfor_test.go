package broker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// speakingFor opens a connection as a proxy does. With no signer it is unsigned.
func (r *rig) speakingFor(clientAddr, signer string) *client {
	c := r.dial(r.Addr())
	h := header.SpeakFor{ClientAddr: clientAddr, Challenge: c.ask(header.SpeakForCode, nil, nil).Fields.Get("challenge")}
	req := asking(header.SpeakForCode, &h, nil)
	if signer != "" {
		req = signedBy(signer, req)
	}
	require.NoError(r.t, c.do(req).Err())
	return c
}

func TestAProxysClientIsJudgedByItsOwnAddress(t *testing.T) {
	withRig(t, usersOn(), func(t *testing.T, r *rig) {
		require.NoError(t, r.do(signedBy("root", creating("app"))).Err())
		var entries []body.PolicyEntry
		for topic, from := range map[string][]string{"OfProxy": {"127.0.0.0/8"}, "OfClient": {"192.0.2.0/24"}, "OfAll": nil} {
			entries = append(entries, body.PolicyEntry{Resource: "Topic:" + topic, Actions: []string{"Pub"}, SourceIPs: from, Decision: "Allow"})
		}
		grant := asking(protocol.AuthCreateACL, nil, &body.ACL{Subject: "User:app", Policies: []body.Policy{{Entries: entries}}})
		require.NoError(t, r.do(signedBy("root", grant)).Err())

		for signer, believed := range map[string]bool{"root": true, "inner": true, "app": false, "": false} {
			c := r.speakingFor("192.0.2.7:5000", signer)
			denied(t, c.do(sending("OfAll", "unsigned")), signer)
			denied(t, c.do(signedBy("app", sending("OfProxy", "x"))), signer)
			assert.Equal(t, believed, c.do(signedBy("app", sending("OfClient", "x"))).Code == protocol.Success, signer)
			require.NoError(t, c.do(signedBy("app", sending("OfAll", "x"))).Err(), signer)
			stored := r.stored("OfAll")
			assert.Equal(t, believed, stored[len(stored)-1].BornHost.String() == "192.0.2.7:5000", signer)
		}
	})
}

func TestAProxysClientHasNoPartInItsWhiteListing(t *testing.T) {
	home := homeWith(t, "globalWhiteRemoteAddresses: [127.0.0.*]\n"+testAccounts)
	withRig(t, keys{"aclEnable": "true", "rocketmqHome": home}, func(t *testing.T, r *rig) {
		r.send("Theirs", "from the white list")
		c := r.speakingFor("192.0.2.7:5000", "")
		denied(t, c.do(sending("Theirs", "x")))
		denied(t, c.do(signedBy("the-tenant", sending("Theirs", "x"))))
		marked := sending("Theirs", "x")
		marked.Remark = []byte("forwarded for 127.0.0.1:1")
		denied(t, c.do(marked))
		assert.NoError(t, c.do(signedBy("the-tenant", sending("Mine", "x"))).Err())
	})
}

func TestAConnectionSpeaksForOneClientAndNeedsItsOwnChallenge(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		seen := r.dial(r.Addr()).ask(header.SpeakForCode, nil, nil).Fields.Get("challenge")
		for _, h := range []header.SpeakFor{{ClientAddr: "192.0.2.7:1"}, {ClientAddr: "192.0.2.7:1", Challenge: seen}} {
			assert.Equal(t, protocol.NoPermission, r.ask(header.SpeakForCode, &h, nil).Code)
		}
		assert.Contains(t, string(r.ask(header.SpeakForCode, &header.SpeakFor{ClientAddr: "host"}, nil).Remark), "not an IP address")
		assert.Equal(t, protocol.IllegalOperation, r.speakingFor("192.0.2.7:1", "").ask(header.SpeakForCode, nil, nil).Code)
	})
}
