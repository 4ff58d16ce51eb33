//go:build linux && conformance

package deploy

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// compose brings a file's services up on the test's network, and returns a way to each.
func (s dockerNetwork) compose(file, network string) (service func(name string) container) {
	program := []string{"docker", "compose"}
	if _, err := exec.LookPath("docker-compose"); err == nil {
		program = []string{"docker-compose"}
	}
	confined := s.folder("site.yaml", fmt.Sprintf("networks: {%s: {name: %s-compose, internal: true}}", network, s.network))
	command := slices.Concat([]string{"GODDARD_IMAGE=" + slim, "PROMETHEUS_IMAGE=" + bareBase}, program,
		[]string{"-p", s.network, "-f", file, "-f", filepath.Join(confined, "site.yaml")})
	do := func(args ...string) {
		out, err := run("env", slices.Concat(command, args)...)
		if assert.NoError(s, err); args[0] == "logs" {
			s.Log(out)
		}
	}
	s.Cleanup(func() {
		if s.Failed() {
			do("logs", "--tail", "15")
		}
		bridges.Lock()
		defer bridges.Unlock()
		do("down", "--volumes")
	})
	do("up", "-d")
	return func(name string) container {
		return container{s, s.docker("ps", "-aq", "-f", "label=com.docker.compose.project="+s.network, "-f", "label=com.docker.compose.service="+name)}
	}
}

func TestComposeQuickStart(t *testing.T) {
	s := newDockerNetwork(t)
	service := s.compose(s.folder("compose.yaml", fmt.Sprintf(`
services:
  namesrv: {image: "%[1]s", command: sh mqnamesrv, networks: {rocketmq: {aliases: [rmqnamesrv]}}}
  broker: {image: "%[1]s", command: sh mqbroker, networks: [rocketmq], environment: ["NAMESRV_ADDR=rmqnamesrv:9876"], depends_on: [namesrv]}
  proxy:
    {image: "%[1]s", command: sh mqproxy, networks: [rocketmq], depends_on: [broker, namesrv], restart: on-failure,
     environment: ["NAMESRV_ADDR=rmqnamesrv:9876"]}
networks: {rocketmq: {driver: bridge}}
`, full))+"/compose.yaml", "rocketmq")
	s.serves(service("namesrv").addr(9876))
	assert.Contains(t, service("broker").sh("sh mqadmin updatetopic -t TestTopic -c DefaultCluster"), "success")
	service("proxy").logs("startup successfully")
	s.servesGRPC(service("proxy").addr(8081))
	s.stopsCleanly(service("proxy"), service("broker"), service("namesrv"))
}

func TestOurComposeFile(t *testing.T) {
	s := newDockerNetwork(t)
	service := s.compose("deploy/compose/compose.yaml", "default")
	for query, want := range map[string]string{"sum(up)": `"6"`, "sum(goddard_replication_in_sync_slaves)": `"1"`} {
		s.eventually(query, func() error {
			resp, err := (&http.Client{Transport: new(http.Transport)}).Get("http://" + service("prometheus").addr(9090) + "/api/v1/query?query=" + query)
			if err != nil {
				return err
			}
			defer func() { _ = resp.Body.Close() }()
			text, err := io.ReadAll(resp.Body)
			return holds(string(text), err, want)
		})
	}
	s.serves(service("namesrv0").addr(9876))
	s.servesGRPC(service("proxy").addr(8081))
	for _, name := range []string{"namesrv0", "broker0", "broker1", "proxy"} {
		s.eventually(name+" to be healthy", func() error {
			return holds("("+s.docker("inspect", "-f", "{{.State.Health.Status}}", service(name).id), nil, "(healthy")
		})
	}
	s.stopsCleanly(service("broker0"), service("namesrv0"))
	s.serves(service("namesrv1").addr(9876))
	s.servesGRPC(service("proxy").addr(8081))
}
