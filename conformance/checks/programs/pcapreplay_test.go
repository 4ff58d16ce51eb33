//go:build unix

package programs_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
)

func pcapTool(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), filepath.Join(ours.Bin, "goddard"), append([]string{"pcap"}, args...)...)
	cmd.Env = append(os.Environ(), "GODDARD_SECRET_KEY=")
	return cmd
}

func TestReplayExitStatuses(t *testing.T) {
	t.Parallel()
	const recording = "../../../pcaps/5.5.0/java-client-binary"
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{recording + ".pcap.gz -c " + recording + ".conf", 0, " 0 different"},
		{recording + ".pcap.gz --timeout 10s", 1, "DIFFERENT: GET_ROUTEINFO_BY_TOPIC"},
		{recording + ".conf", 2, "capture"},
		{recording + ".pcap.gz --no-such-flag", 2, "unknown flag"},
		{recording + ".pcap.gz --access-key a", 2, "GODDARD_SECRET_KEY"},
		{recording + ".pcap.gz --broker " + nowhere(t), 2, "add --allow-writes"},
		{recording + ".pcap.gz --allow-writes --broker " + nowhere(t), 2, "refused"},
	} {
		cmd := pcapTool(t, append([]string{"replay"}, strings.Fields(c.args)...)...)
		out, _ := cmd.CombinedOutput()
		assert.Equal(t, c.status, cmd.ProcessState.ExitCode(), "%s\n%s", c.args, out)
		assert.Contains(t, string(out), c.says)
	}
}

func TestWhatTheRelayRecordsReplays(t *testing.T) {
	t.Parallel()
	cluster, err := standalone.Start(standalone.Options{})
	require.NoError(t, err)
	defer func() { _ = cluster.Close() }()
	file := filepath.Join(t.TempDir(), "bench.pcap.gz")
	assert.Error(t, pcapTool(t, "record", file, "--relay", nowhere(t), "--listen", "127.0.0.1:0").Run())
	require.NoFileExists(t, file)

	recorder := pcapTool(t, "record", file, "--relay", cluster.NamesrvAddr(), "--listen", "127.0.0.1:0")
	stderr, err := recorder.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, recorder.Start())
	line, err := bufio.NewReader(stderr).ReadString('\n')
	require.NoError(t, err)
	_, relay, found := strings.Cut(strings.TrimSpace(line), "name server: ")
	require.True(t, found, line)
	out, err := exec.Command(filepath.Join(ours.Bin, "goddard"), "bench", "-n", relay, "--count", "300", "--size", "20", "--read-back").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NoError(t, recorder.Process.Signal(syscall.SIGTERM))
	require.NoError(t, recorder.Wait())

	out, err = pcapTool(t, "replay", file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `\b\d{3,} same`, string(out))
	out, err = pcapTool(t, "record", file, "--relay", cluster.NamesrvAddr()).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), "exists")
}
