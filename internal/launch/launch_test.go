package launch

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/internal/conf"
)

// The tests in cmd run the real servers. This one needs a disk that fails on cue.
type failingServer struct{}

func (failingServer) Addr() string { return "127.0.0.1:10911" }
func (failingServer) Close() error { return errors.New("sync \x1b[2J: input/output error") }

func TestFailedStopIsNotReportedAsClean(t *testing.T) {
	var stdout, stderr strings.Builder
	stop := make(chan os.Signal, 1)
	stop <- syscall.SIGTERM
	code := Broker{Start: func(*conf.Broker, *conf.Proxy, *slog.Logger) (Server, error) { return failingServer{}, nil }}.Run(Process{
		Getenv: func(name string) string {
			return map[string]string{"JAVA_OPT": "-Dtls.server.mode=disabled -Duser.home=" + t.TempDir()}[name]
		},
		Stdout: &stdout, Stderr: &stderr, Stop: stop,
	})
	assert.Equal(t, 255, code)
	assert.Contains(t, stderr.String(), `mqbroker: the stop was not clean: sync \x1b[2J: input/output error`)
}

// patientServer stops only when it is hurried.
type patientServer chan struct{}

func (patientServer) Addr() string { return "127.0.0.1:10911" }
func (s patientServer) Hurry()     { close(s) }
func (s patientServer) Close() error {
	<-s
	return nil
}

func TestSecondSignalHurriesTheStop(t *testing.T) {
	stop := make(chan os.Signal, 2)
	stop <- syscall.SIGTERM
	stop <- syscall.SIGINT
	code := Broker{Start: func(*conf.Broker, *conf.Proxy, *slog.Logger) (Server, error) { return make(patientServer), nil }}.Run(Process{
		Getenv: func(name string) string {
			return map[string]string{"JAVA_OPT": "-Dtls.server.mode=disabled -Duser.home=" + t.TempDir()}[name]
		},
		Stdout: new(strings.Builder), Stderr: new(strings.Builder), Stop: stop,
	})
	assert.Equal(t, 143, code)
}
