//go:build linux && conformance

package deploy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// unpack returns the archive's one top folder.
func (s dockerNetwork) unpack() string {
	dir := s.folder()
	_, err := run("tar", "-xzf", archive, "-C", dir)
	require.NoError(s, err)
	top, err := os.ReadDir(dir)
	require.NoError(s, err)
	require.Len(s, top, 1)
	return filepath.Join(dir, top[0].Name())
}

func TestChecksum(t *testing.T) {
	data, err := os.ReadFile(archive)
	require.NoError(t, err)
	sums, err := os.ReadFile(filepath.Join(filepath.Dir(archive), "SHA256SUMS"))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(data), filepath.Base(archive)), string(sums))
}

func TestArchiveWithoutGoOrJava(t *testing.T) {
	s := newDockerNetwork(t)
	home := s.folder()
	m := s.start("machine", fmt.Sprintf("-v %s:/opt/mq -v %s:/home/mq -w /opt/mq -e HOME=/home/mq -u %d", s.unpack(), home, os.Getuid()), bareBase, "sleep", "1000")
	for _, program := range []string{"mqnamesrv", "mqbroker", "mqcontroller", "mqproxy", "goddard"} {
		assert.Contains(t, m.sh("ln -s /opt/mq/bin/"+program+" /tmp && /tmp/"+program+" --version"), program+" test (")
	}
	assert.Contains(t, m.sh("bin/goddard completion bash"), "__start_goddard")
	out, err := m.try("sh bin/mqadmin clusterList")
	assert.Error(t, err)
	assert.Contains(t, out, "lib/pom.xml")

	m.sh(`export JAVA_OPT_EXT=-Duser.home=/home/mq
		nohup sh bin/mqnamesrv >/dev/null 2>&1 &
		nohup sh bin/mqcontroller -c conf/controller/controller-standalone.conf >/dev/null 2>&1 &
		nohup sh bin/mqbroker -n localhost:9876 -c conf/2m-2s-async/broker-a.properties >/dev/null 2>&1 &
		nohup sh bin/mqproxy -n localhost:9876 >/dev/null 2>&1 &`)
	m.shows("cat ~/logs/rocketmqlogs/namesrv.log", " INFO main - The Name Server boot success")
	m.shows("cat ~/logs/rocketmqlogs/broker.log", " INFO main - The broker[broker-a, ")
	m.shows("cat ~/logs/rocketmqlogs/controller.log", "boot success")
	m.shows("cat ~/logs/rocketmqlogs/proxy.log", " rocketmq-proxy startup successfully")
	s.serves(m.addr(9876))
	s.servesGRPC(m.addr(8081))
	assert.Contains(t, m.sh("sh bin/mqshutdown proxy"), "OK")

	// A record that has outlived its process must not lead to process 1.
	m.sh(": > ~/.goddard/run/broker-1-0.pid")
	assert.Regexp(t, `^The mqbroker\(\d\d+\) is running...\nSend shutdown request to mqbroker\(\d+\) OK$`, m.sh("sh bin/mqshutdown broker"))
	assert.NoFileExists(t, filepath.Join(home, "store", "abort"))
	s.javaReads(home)
	for _, kind := range []string{"namesrv", "controller"} {
		assert.Contains(t, m.sh("sh bin/mqshutdown "+kind), "OK")
	}
	out, err = m.try("sh bin/mqshutdown broker")
	assert.Error(t, err)
	assert.Equal(t, "No mqbroker running.", out)
	assert.Empty(t, m.sh("ls ~/.goddard/run"))
}

func (s dockerNetwork) javaReads(home string) {
	release, err := oracle.Resolve(s.Context(), oracle.Reference5)
	require.NoError(s, err)
	port, err := oracle.ReservePort()
	require.NoError(s, err)
	defer port.Release()
	node := oracle.Node{Dir: home, Port: port.Number}
	bridges.RLock()
	defer bridges.RUnlock()
	java, err := oracle.Start(s.Context(), localJava(release).Broker(node))
	require.NoError(s, err)
	defer java.Kill()
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	reply, err := client.Call(s.Context(), node.Addr(), protocol.NewRequest(protocol.GetMaxOffset, protocol.Fields{}.With("topic", "GoddardBench").With("queueId", "0"), nil))
	require.NoError(s, err)
	assert.Contains(s, []string{"4", "5"}, reply.Fields.Get("offset"), "half of 8, and perhaps the Go client's")
}

func TestLocalQuickStart(t *testing.T) {
	s := newDockerNetwork(t)
	m := s.start("machine", fmt.Sprintf("-v %s:/opt/mq -v %s:/opt/mq/lib:ro -w /opt/mq", s.unpack(), tools.Lib), javaBase, "sleep", "1000")
	m.sh("nohup sh bin/mqnamesrv >/dev/null 2>&1 &")
	m.shows("tail ~/logs/rocketmqlogs/namesrv.log", "The Name Server boot success")
	m.sh("nohup sh bin/mqbroker -n localhost:9876 --enable-proxy >/tmp/out 2>&1 &")
	m.shows("cat /tmp/out ~/logs/rocketmqlogs/proxy.log", "main - The broker[broker-a, ")
	assert.Contains(t, m.sh("cat /tmp/out"), "the store is not on a volume")

	const tool = "export NAMESRV_ADDR=localhost:9876; sh bin/tools.sh org.apache.rocketmq.example.quickstart."
	assert.Equal(t, 1000, strings.Count(m.sh(tool+"Producer"), "sendStatus=SEND_OK"))
	m.sh(tool + "Consumer >/tmp/got 2>&1 &")
	m.shows("cat /tmp/got", "Receive New Messages")
	assert.Contains(t, m.sh("sh bin/mqadmin updatetopic -n localhost:9876 -t TestTopic -c DefaultCluster"), "success")
	s.servesGRPC(m.addr(8081))

	assert.Contains(t, m.sh("sh bin/mqshutdown broker"), "OK")
	assert.Contains(t, m.sh("tail -n 1 ~/logs/rocketmqlogs/broker.log"), "stopped")
	m.shows("sh bin/mqshutdown proxy; true", "No mqproxy running.")
	assert.Contains(t, m.sh("sh bin/mqshutdown namesrv"), "OK")
}
