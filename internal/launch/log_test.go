package launch

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
)

func TestTheLogFileHasTheBootLineAndWhyTheProgramEnded(t *testing.T) {
	var stdout, stderr strings.Builder
	stop, dir := make(chan os.Signal, 1), t.TempDir()
	stop <- syscall.SIGTERM
	Broker{Start: func(*conf.Broker, *conf.Proxy, *slog.Logger) (Server, error) { return failingServer{}, nil }}.Run(Process{
		Getenv: func(name string) string {
			return map[string]string{
				"JAVA_OPT": "-Dtls.server.mode=disabled -Duser.home=" + dir, "GODDARD_LOG_DIR": dir, "GODDARD_LOG_FILE_FORMAT": "java",
			}[name]
		},
		Stdout: &stdout, Stderr: &stderr, Stop: stop,
	})
	file, err := os.ReadFile(filepath.Join(dir, "broker.log"))
	require.NoError(t, err)
	assert.Contains(t, stdout.String(), "boot success")
	assert.Contains(t, string(file), " INFO main - "+stdout.String())
	assert.Contains(t, string(file), ` ERROR main - exiting code=255 error="the stop was not clean`)
	assert.Contains(t, stderr.String(), "msg=stopping")
	assert.NotContains(t, stderr.String(), "boot success")
}
