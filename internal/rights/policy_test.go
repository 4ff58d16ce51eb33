package rights

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
)

// entries reads lines of the form: decision resource actions sources...
func entries(lines ...string) (list []body.PolicyEntry) {
	for _, line := range lines {
		w := strings.Fields(line)
		list = append(list, body.PolicyEntry{Decision: w[0], Resource: w[1], Actions: strings.Split(w[2], ","), SourceIPs: w[3:]})
	}
	return list
}

func may(u *User, action Action, kind Kind, name, peer string) bool {
	return u.authorize([]need{needOf(Resource{kind, name}, action)}, netip.MustParseAddr(peer)) == nil
}

func TestTheClosestEntryCounts(t *testing.T) {
	u, err := User{}.WithPolicies([]body.Policy{
		{Type: "default", Entries: entries("allow * all", "allow Topic:secret sub")},
		{Entries: entries(
			"Deny Topic:* Sub", "Allow Topic:a* Sub", "Deny Topic:ab* Sub", "Allow Topic:abc Sub", "Deny * Delete", "Allow Group:* Delete",
			"Allow Topic:tie Pub", "Deny Topic:tie Pub 10.0.0.0/8 ::1", "Deny Group:g Sub",
		)},
	})
	require.NoError(t, err)
	for name, want := range map[string]bool{"x": false, "a": true, "ax": true, "ab": false, "abc": true, "abcd": false, "secret": false} {
		assert.Equal(t, want, may(u, Sub, Topic, name, "10.0.0.1"), name)
	}
	for peer, want := range map[string]bool{"10.9.9.9": false, "::1": false, "11.0.0.1": true} {
		assert.Equal(t, want, may(u, Pub, Topic, "tie", peer), peer)
	}
	assert.True(t, may(u, Delete, Group, "x", "::1"))
	assert.False(t, may(u, Delete, Topic, "x", "::1"))
	assert.True(t, may(u, Update, Cluster, "c", "::1"), "by the default policy")
	assert.False(t, may(u, Pub, Topic, "%RETRY%g", "::1"), "sending to a retry topic is consuming")
	assert.False(t, may(u, Sub, Topic, "%RETRY%g+abc", "::1"))
	assert.True(t, may(u, Sub, Topic, "%RETRY%h", "::1"))
}

func TestMigration(t *testing.T) {
	table := Users{"existing": {User: body.User{Name: "existing", Password: "kept"}}}
	require.NoError(t, table.Migrate(body.Accounts{Accounts: []body.Account{
		{AccessKey: "existing", SecretKey: "another"},
		{AccessKey: "an-admin", SecretKey: "secret1", Admin: true},
		{AccessKey: "someone", SecretKey: "secret2", DefaultTopicPerm: "SUB", TopicPerms: []string{"A=PUB", "B=DENY", "C=typo", "D*=PUB"}},
	}}, slog.New(slog.DiscardHandler)))
	assert.Equal(t, "kept", table["existing"].Password)
	assert.Equal(t, SuperUser, table["an-admin"].Type)
	for name, want := range map[string][2]bool{"A": {true, true}, "B": {}, "C": {}, "Dx": {false, true}} {
		assert.Equal(t, want, [2]bool{may(table["someone"], Pub, Topic, name, "::1"), may(table["someone"], Sub, Topic, name, "::1")}, name)
	}
	assert.False(t, may(table["someone"], Sub, Group, "g", "::1"))
}

// What is stored must mean what was given.
func FuzzEntry(f *testing.F) {
	f.Add("topic:a*b*", "pub", "10.0.0.0/8", "allow")
	f.Fuzz(func(t *testing.T, resource, action, source, decision string) {
		w := body.PolicyEntry{Resource: resource, Actions: []string{action}, SourceIPs: []string{source}, Decision: decision}
		if first, err := parseEntry(&w); err == nil {
			second, err := parseEntry(&w)
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}
