//go:build linux && conformance

package deploy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func TestSlimImage(t *testing.T) {
	s := newDockerNetwork(t)
	assert.Equal(t, "3000 /home/rocketmq /home/rocketmq/rocketmq-5.5.0/bin", s.docker("run", "--rm", "--network", "none", slim, "sh", "-c", "echo $UID $HOME $PWD"))
	admin := s.start("admin", "", slim, "sh", "mqadmin")
	assert.Equal(t, "1", admin.exitCode())
	admin.logs("ends in -full")
	nameServer := s.start("ns", "-e NODE_ROLE=nameserver", slim)
	broker := s.start("broker", "-v /home/rocketmq/store", slim, "broker", "-n", "ns:9876", "--enable-proxy")
	s.serves(nameServer.addr(9876))
	s.servesGRPC(broker.addr(8081))
	assert.NotContains(t, broker.logs("boot success"), "not on a volume")
	s.stopsCleanly(broker, nameServer)
}

// Apache's image is killed for memory here: its report 22.
func TestBothServersIn256MiB(t *testing.T) {
	s := newDockerNetwork(t)
	b := s.start("both", "--memory 256m --memory-swap 256m --cpus 1", slim, "sh", "-c", "./mqnamesrv & exec ./mqbroker -n localhost:9876")
	s.fill(b.addr(9876), 100_000)
	b.logs("limitMiB=256 heapMiB=128 cpus=")
	assert.Equal(t, "false", s.docker("inspect", "-f", "{{.State.OOMKilled}}", b.id))
	s.stopsCleanly(b)
}

// On a network with no route out, Docker publishes none of the ports.
func TestDockerQuickStart(t *testing.T) {
	s := newDockerNetwork(t)
	const conf = "/home/rocketmq/rocketmq-5.3.2/conf/broker.conf"
	nameServer := s.start("rmqnamesrv", "-p 9876:9876", full, "sh", "mqnamesrv")
	nameServer.logs("The Name Server boot success")
	broker := s.start("rmqbroker", "-p 10912:10912 -p 10911:10911 -p 10909:10909 -p 8080:8080 -p 8081:8081 -e NAMESRV_ADDR=rmqnamesrv:9876 -v "+
		s.folder("broker.conf", "brokerIP1=127.0.0.1\n")+"/broker.conf:"+conf, full, "sh", "mqbroker", "--enable-proxy", "-c", conf)
	broker.logs("] boot success")
	broker.shows("tail -n 10 /home/rocketmq/logs/rocketmqlogs/proxy.log", "] boot success")
	assert.Contains(t, broker.sh("sh mqadmin updatetopic -t TestTopic -c DefaultCluster"), "success")
	s.servesGRPC(broker.addr(8081))
	s.stopsCleanly(nameServer, broker)
}

// The usual test container has both servers and no config, and is told afterwards how it is reached.
func TestSpringBoot(t *testing.T) {
	s := newDockerNetwork(t)
	spring, err := oracle.ResolveSpring(t.Context())
	require.NoError(t, err)
	// Its one JVM, mqadmin, is given its addresses.
	open := s.network + "-open"
	s.docker("network", "create", open)
	t.Cleanup(func() { s.removeNetwork(open) })
	b := s.start("mq", "--network "+open+" -p 127.0.0.1::9876 -p 127.0.0.1::10911", full, "sh", "-c", "./mqnamesrv & ./mqbroker -n localhost:9876")
	b.logs("] boot success")
	mapped := s.docker("port", b.id, "10911")
	host, port, _ := strings.Cut(mapped, ":")
	for _, change := range []string{"brokerIP1 -v " + host, "listenPort -v " + port, "brokerPermission -v 6"} {
		assert.Contains(t, b.sh("./mqadmin updateBrokerConfig -n localhost:9876 -b localhost:10911 -k "+change), "success")
	}
	b.shows("./mqadmin clusterList -n localhost:9876", mapped)
	s.receives(spring, "Spring.java", "--rocketmq.name-server="+s.docker("port", b.id, "9876"), "--rocketmq.producer.group=writers")
}
