package access

import (
	"bytes"
	"fmt"
	"net"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/tools/admin/cli"
	"github.com/goddard-mq/goddard/internal/userfile"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs"
)

func request(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	if content != nil {
		req.Body = fastjson.Marshal(content)
	}
	return req
}

func must(t *suite.T, n *suite.Node, req *protocol.Frame) *protocol.Frame {
	reply, err := t.Call(n, req)
	require.NoError(t, err, req.Name())
	return reply
}

// holds returns an error unless a topic's first queue has that many messages.
func holds(t *suite.T, broker *suite.Node, topic string, count int) error {
	reply, err := t.Call(broker, request(protocol.GetMaxOffset, &header.Queue{Topic: topic}, nil))
	if err == nil && reply.Fields.Get("offset") != fmt.Sprint(count) {
		err = fmt.Errorf("%s has %s messages, not %d", topic, reply.Fields.Get("offset"), count)
	}
	return err
}

func sending(topic string) *protocol.Frame {
	h := header.Send{ProducerGroup: []byte("p"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1}
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte("hello"))
}

// replicates checks that a slave gets a new topic, a group, its offset and a message.
// All but the message come through requests that access control checks.
func replicates(t *suite.T, master, slave *suite.Node) {
	topic, group := t.Unique("topic"), t.Unique("group")
	must(t, master, request(protocol.UpdateAndCreateTopic, &header.CreateTopic{
		Topic: topic, DefaultTopic: "TBW102", ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG"}, nil))
	must(t, master, protocol.NewRequest(protocol.UpdateAndCreateSubscriptionGroup, nil, fmt.Appendf(nil, `{"groupName":%q}`, group)))
	must(t.Signing(Who("sender")), master, sending(topic))
	must(t.Signing(Who("reader")), master, request(protocol.UpdateConsumerOffset,
		&header.UpdateConsumerOffset{Group: group, Topic: topic, Queue: header.Some[int32](0), Offset: header.Some[int64](1)}, nil))
	for code, name := range map[protocol.Code]string{
		protocol.GetAllTopicConfig: topic, protocol.GetAllSubscriptionGroupConfig: group, protocol.GetAllConsumerOffset: topic + "@" + group,
	} {
		t.Within(2*suite.Patience, name+" on the slave", func() error {
			all := protocol.Fields{}.With("topicSeq", "0").With("groupSeq", "0")
			reply, err := t.Call(slave, protocol.NewRequest(code, all, nil))
			if err == nil && !bytes.Contains(reply.Body, []byte(name)) {
				err = fmt.Errorf("%s lacks it", code.RequestName())
			}
			return err
		})
	}
	t.Eventually("the message on the slave", func() error { return holds(t, slave, topic, 1) })
}

// addPair starts Java's master and Goddard's slave. prepare may change each one's files.
func addPair(t *suite.T, prepare func(*suite.Node)) (master, slave *suite.Node) {
	master = t.AddBroker(t.Java(), "broker-a", oracle.Settings{"brokerRole": "ASYNC_MASTER"})
	prepare(master)
	slave = t.AddBroker(t.Goddard(), "broker-a", oracle.Settings{"brokerRole": "SLAVE", "brokerId": "1"})
	prepare(slave)
	return master, slave
}

// swap puts Goddard in the master's place, and Java in the slave's.
func swap(t *suite.T, master, slave *suite.Node) {
	slave.Stop(t)
	master.Stop(t)
	master.Start(t, t.Goddard())
	slave.Start(t, t.Java())
}

// A 4.x slave signs nothing, so its master has it on a white list. Here that is
// the cluster's network, added to a file that is in use.
func whiteListedReplicas(t *suite.T) {
	host, _, _ := net.SplitHostPort(t.AddNameServer(t.Goddard(), nil).Addr())
	network := "'" + strings.Join(strings.Split(host, ".")[:2], ".") + ".*.*'"
	master, slave := addPair(t, func(n *suite.Node) { n.WriteFile(t, accountsFile, accounts(network)) })
	replicates(t, master, slave)
	swap(t, master, slave)
	replicates(t, master, slave)
}

// A 5.x slave signs with innerClientAuthenticationCredentials. The master's place
// can change hands only once its users are imported.
func signingReplicas(t *suite.T) {
	t.AddNameServer(t.Goddard(), nil)
	master, slave := addPair(t, func(*suite.Node) {})
	replicates(t, master, slave)

	stale := func(n *suite.Node, when string) {
		_, err := userfile.Load(vfs.OS(), n.StoreDir())
		assert.ErrorIs(t, err, userfile.ErrNotImported, when)
	}
	stale(master, "before any import")
	require.NoError(t, importUsers(t, master))
	late := Who("latecomer")
	must(t, master, request(protocol.AuthCreateUser, &header.UserName{Name: late.AccessKey}, &body.User{Password: late.SecretKey}))
	stale(master, "after Java made a user")
	require.ErrorContains(t, importUsers(t, master), "--replace")
	require.NoError(t, importUsers(t, master, "--replace"))
	must(t, master, request(protocol.AuthCreateACL, &header.Subject{Subject: "User:" + late.AccessKey}, &body.ACL{
		Subject: "User:" + late.AccessKey,
		Policies: []body.Policy{{Entries: []body.PolicyEntry{
			{Resource: "Topic:late*", Actions: []string{"Pub"}, Decision: "Allow", SourceIPs: []string{"0.0.0.0/0"}},
		}}},
	}))
	stale(master, "after Java made a policy")
	require.NoError(t, importUsers(t, master, "--replace"))

	lists := func() string {
		return string(must(t, master, request(protocol.AuthListUser, &header.UserFilter{}, nil)).Body) +
			string(must(t, master, request(protocol.AuthListACL, &header.ACLFilter{}, nil)).Body)
	}
	onJava := lists()
	swap(t, master, slave)
	assert.Equal(t, onJava, lists())
	must(t.Signing(late), master, sending("late_topic"))
	_, err := t.Signing(late).Call(master, sending("another"))
	assert.ErrorContains(t, err, "no policy allows it")
	assert.ErrorContains(t, importUsers(t, master, "--replace"), "stop the Goddard")
	replicates(t, master, slave)
	slave.Stop(t)
	stale(slave, "after Java ran where Goddard had")
}

func importUsers(t *suite.T, broker *suite.Node, more ...string) error {
	environment := map[string]string{"GODDARD_ACCESS_KEY": Who("admin").AccessKey, "GODDARD_SECRET_KEY": Who("admin").SecretKey}
	var out bytes.Buffer
	command := cli.Command(cli.Env{Getenv: func(name string) string { return environment[name] }, Stdout: &out})
	command.SetArgs(append([]string{"import-users", "--broker", broker.Addr(), "--store", broker.StoreDir(), "--timeout", "1m"}, more...))
	err := command.ExecuteContext(t.Context())
	t.Logf("goddard admin import-users %q: %v\n%s", more, err, &out)
	return err
}
