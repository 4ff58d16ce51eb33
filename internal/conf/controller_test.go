package conf

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func quorumOf(peers string) map[string]string {
	return map[string]string{"controllerDLegerPeers": peers, "controllerDLegerSelfId": "n1", "controllerStorePath": "/data"}
}

func TestTheQuorumComesFromEitherSetOfKeys(t *testing.T) {
	c, err := NewController(quorumOf("n0-controller-0.svc:9878; n1-[::1]:9879;"))
	require.NoError(t, err)
	assert.Equal(t, []QuorumMember{{"n0", "controller-0.svc:9878"}, {"n1", "[::1]:9879"}}, c.Members)
	assert.Equal(t, "0.0.0.0:9879", c.ListenAddr())

	c, _, err = LoadController(Sources{Getenv: environment("JAVA_OPT=-Duser.home=/h"), Settings: map[string]string{"controllerType": "jRaft", "jRaftServerId": "localhost:9881"}})
	require.NoError(t, err)
	assert.Equal(t, "0.0.0.0:9771", c.ListenAddr())
	assert.Contains(t, c.StorePath, "jRaftController")
}

func TestABadQuorumIsNamed(t *testing.T) {
	for peers, want := range map[string]string{
		"":              "set controllerDLegerPeers",
		"n0-h:1":        "controllerDLegerSelfId=n1 is not in",
		"n1-h":          "the address of member n1 is h",
		"h:1":           "the address of member h:1",
		"n1-h:1;n1-h:2": "repeats",
		"n0-h:1;n1-h:1": "repeats",
		"n 1-h:1":       "is no id",
	} {
		_, err := NewController(quorumOf(peers))
		assert.ErrorContains(t, err, want, peers)
	}
}

func TestANameServerChecksItsControllersKeysOnlyIfItHasOne(t *testing.T) {
	settings := quorumOf("n0-h:1")
	_, err := NewNamesrv(settings)
	require.NoError(t, err)
	maps.Copy(settings, map[string]string{"enableControllerInNamesrv": "true", "bindAddress": "10.0.0.1"})
	_, err = NewNamesrv(settings)
	require.ErrorContains(t, err, "is not in")
	settings["controllerDLegerSelfId"] = "n0"
	n, err := NewNamesrv(settings)
	require.NoError(t, err)
	assert.Equal(t, "10.0.0.1:1", n.Controller.ListenAddr())
	_, err = n.Update([]byte("enableElectUncleanMaster=true"))
	assert.ErrorIs(t, err, ErrForbidden, "the controller would not hear of it")
}

func FuzzPeers(f *testing.F) {
	f.Add("n0-a:1;n1-[::1]:2")
	f.Fuzz(func(t *testing.T, peers string) {
		if c, err := NewController(quorumOf(peers)); err == nil {
			require.NotEmpty(t, c.ListenAddr())
		}
	})
}
