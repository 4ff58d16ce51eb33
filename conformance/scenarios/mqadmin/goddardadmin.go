package mqadmin

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/tools/admin"
	"github.com/goddard-mq/goddard/internal/tools/admin/cli"
)

// adminCLI runs `goddard admin` on the scenario's cluster.
type adminCLI struct{ *suite.T }

func (t adminCLI) try(line string) (string, error) {
	var out strings.Builder
	command := cli.Command(cli.Env{Getenv: func(string) string { return "" }, Stdout: &out})
	t.AddrOf(t.Cluster().Broker())
	command.SetArgs(append(strings.Fields(line), "-n", t.AddrOf(t.Cluster().NameServer()), "--timeout", suite.Patience.String()))
	err := command.ExecuteContext(t.Context())
	t.Logf("goddard admin %s\n%s%v", line, out.String(), err)
	return out.String(), err
}

func (t adminCLI) exits(status int, line string) {
	_, err := t.try(line)
	assert.Equal(t, status, cli.Status(err), "goddard admin %s: %v", line, err)
}

// results waits for a command to succeed with so many results, and returns them.
func results[T any](t adminCLI, count int, line string) (found []T) {
	t.Eventually("goddard admin "+line, func() error {
		out, err := t.try(line + " --json")
		if found = nil; err == nil {
			err = json.Unmarshal([]byte(out), &found)
		}
		if err == nil && len(found) != count {
			err = fmt.Errorf("it has %d results, not %d", len(found), count)
		}
		return err
	})
	return found
}

func goddardAdmin(scenario *suite.T) {
	t := adminCLI{scenario}
	topic, group := t.Unique("topic"), t.Unique("group")
	status := results[admin.Status](t, 1, "cluster")[0]
	assert.Regexp(t, `^V[45]_`, status.Version)
	assert.Positive(t, status.DiskUsed)
	assert.NotZero(t, status.Started)

	t.exits(cli.NotFound, "topic show "+topic)
	t.exits(0, "topic create --queues 2 "+topic)
	t.exits(0, "topic create --queues 2 "+topic)
	t.exits(cli.Failed, "topic create --queues 3 "+topic)
	t.exits(0, "group create --max-retries 3 "+group)
	t.exits(0, "group update --broadcast=false "+group)
	shown := results[admin.Group](t, 1, "group show "+group)[0]
	assert.Equal(t, []any{int32(3), false, true}, []any{shown.MaxRetries, shown.Broadcast, shown.Consume})
	for command, name := range map[string]string{"topic list": topic, "group list": group} {
		out, err := t.try(command)
		require.NoError(t, err)
		assert.Contains(t, out, name)
		assert.NotRegexp(t, "TBW102|%RETRY%|TOOLS_CONSUMER", out)
	}

	var sent admin.Receipt
	for _, text := range []string{"one", "two", "three"} {
		sent = results[admin.Receipt](t, 1, fmt.Sprintf("send %s %s --queue 1 --tag red --key all --key %[2]s", topic, text))[0]
	}
	results[admin.Message](t, 3, "find --key all "+topic)
	for _, by := range []string{"--key three", "--id " + sent.ID, "--id " + sent.OffsetID, "--queue 1 --offset 2"} {
		m := results[admin.Message](t, 1, "find "+topic+" "+by)[0]
		assert.Equal(t, []any{"three", sent.ID, sent.OffsetID, "red"}, []any{m.Text, m.ID, m.OffsetID, m.Properties["TAGS"]}, by)
	}
	t.exits(cli.NotFound, "find --id "+strings.Repeat("1", 32)+" "+topic)
	t.exits(cli.NotFound, "find --queue 1 --offset 3 "+topic)
	assert.EqualValues(t, 3, results[admin.TopicDetail](t, 1, "topic show "+topic)[0].Queues[1].MaxOffset)

	reset := "reset " + group + " " + topic
	for _, step := range []struct {
		flags string
		lag   int64
	}{{"--to latest", 0}, {"--to 1h --dry-run", 0}, {"--to 1h", 3}, {"--queue 1 --offset 1", 2}, {"--to 2200-01-01", 0}, {"--to earliest", 3}} {
		t.exits(0, reset+" "+step.flags)
		assert.Equal(t, step.lag, results[admin.Lag](t, 2, "lag "+group)[1].Lag, step.flags)
	}
	t.exits(cli.Lagging, "lag --max 2 --topic "+topic)
	t.exits(0, "lag --max 3 "+group)
	t.exits(cli.NotFound, reset+" --queue 1 --offset 9")
	t.exits(cli.NotFound, "lag "+t.Unique("group"))
	t.liveReset(topic)

	// Others share the broker, and none of them needs this setting.
	t.exits(0, "settings set --broker broker-a shortPollingTimeMills=1001")
	assert.Equal(t, "1001", results[admin.Setting](t, 1, "settings get shortPollingTimeMills --broker "+status.Addr)[0].Value)
	t.exits(cli.Failed, "settings set --broker broker-a shortPollingTimeMills=soon")
	t.exits(cli.NotFound, "settings set --broker broker-a noSuchKey=1")
	t.exits(0, "settings set --cluster "+suite.ClusterName+" shortPollingTimeMills=1000")

	t.exits(0, "group delete --offsets "+group)
	t.exits(0, "topic delete "+topic)
	t.exits(cli.NotFound, "topic delete "+topic)
}

// liveReset has a consumer that is running get its three messages again.
func (t adminCLI) liveReset(topic string) {
	consumer := t.Consumer(&suite.Topic{Name: topic})
	received := func(count int) {
		t.Eventually(fmt.Sprint(count, " deliveries"), func() error {
			if got := len(consumer.Received()); got < count {
				return fmt.Errorf("there are %d", got)
			}
			return nil
		})
	}
	received(3)
	assert.Len(t, results[admin.Group](t, 1, "group show "+consumer.Group)[0].Members, 1)
	results[admin.Move](t, 2, "reset --to earliest "+consumer.Group+" "+topic)
	received(6)
	consumer.Close()
}
