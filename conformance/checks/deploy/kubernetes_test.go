//go:build linux && conformance

package deploy

// Pods, as plain containers with the commands, variables, mounts and names that Kubernetes would give them.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// helmBroker has the keys that Apache's chart gives a broker, some of which no release has.
const helmBroker = `brokerClusterName=rocketmq-helm brokerName=broker-g-0 enableNameServerAddressResolve=true traceOn=true
	autoCreateTopicEnable=false autoCreateSubscriptionGroup=true enableIncrementalTopicCreation=true generateConfigForScaleOutEnable=false
	enableNotifyAfterPopOrderLockRelease=true autoMessageVersionOnTopicLen=true enablePopBufferMerge=true enableConsumePopRetryTopic=true
	enableConsumePullRetryTopic=true enableSkipLongWaitAck=true flushDiskType=SYNC_FLUSH enablePropertyFilter=true
	transactionCheckMaxTimeInMs=14400000 transactionCheckInterval=60000 timerWheelEnable=true timerMaxDelaySec=86400
	waitTimeMillsInSendQueue=900 maxMessageSize=5242880 litePullMessageEnable=true`

func TestHelmChart(t *testing.T) {
	s := newDockerNetwork(t)
	pod := func(name, options, image, line string) container {
		return s.start(name, options+" --entrypoint /bin/sh -e NAMESRV_ADDR=nameserver:9876 -v "+s.folder()+":/home/rocketmq/logs", image, "-c", line)
	}
	nameServer := pod("nameserver", "-v "+s.folder("namesrv.p", "listenPort=9876\ndefaultThreadPoolNums=4\n")+":/home/rocketmq/config:ro",
		slim, "./mqnamesrv -c /home/rocketmq/config/namesrv.p")
	broker := pod("broker", "-v "+s.folder("broker-0", strings.Join(strings.Fields(helmBroker), "\n"))+":/home/rocketmq/conf:ro -v "+s.folder()+":/root/store",
		slim, "./mqbroker -c /home/rocketmq/conf/broker-0")
	var controllers []container
	for i := range 3 {
		members := func(port int) string {
			return fmt.Sprintf("controller-0.controller.mq:%d,controller-1.controller.mq:%[1]d,controller-2.controller.mq:%[1]d", port)
		}
		name := fmt.Sprintf("controller-%d.controller.mq", i)
		conf := s.folder("pod", "controllerType=jRaft\njRaftGroupId=jRaft-controller-group\njRaftServerId = "+name+":9888  \njRaftInitConf="+members(9888)+
			"\njRaftControllerRPCAddr="+members(9878)+"\njRaftSnapshotIntervalSecs = 3600\ncontrollerStorePath=/home/rocketmq/store\n")
		controllers = append(controllers, pod(name, "-e NODE_ROLE=controller -v /home/rocketmq/store -v "+conf+":/home/rocketmq/conf:ro",
			slim, "./mqcontroller -c /home/rocketmq/conf/pod"))
	}
	s.serves(nameServer.addr(9876))
	// The chart mounts its volume where its own user's store is not.
	broker.logs("the store is not on a volume")

	const proxyConf = "/home/rocketmq/rocketmq-proxy/configmap"
	proxy := pod("proxy", "-v "+s.folder("rmq-proxy.json", `{"rocketMQClusterName":"rocketmq-helm","namesrvAddr":"nameserver:9876","metricCollectorMode":"proxy"}`)+":"+proxyConf,
		slim, "./mqproxy -pc "+proxyConf+"/rmq-proxy.json")
	broker.sh("goddard admin topic create TestTopic")
	proxy.logs("startup successfully")
	s.servesGRPC(proxy.addr(8081))
	admin := pod("admin", "", full, "sleep 1000")
	admin.shows("./mqadmin getControllerMetaData -a controller-0.controller.mq:9878", ".controller.mq:9878\n#Peer")
	s.stopsCleanly(append(controllers, proxy, broker, nameServer)...)
}

func TestOperator(t *testing.T) {
	s := newDockerNetwork(t)
	pod := func(name, options string) container {
		return s.start(name, options+" -v /root/logs -v /root/store", slim+"-operator")
	}
	common := s.folder("broker-common.conf", "deleteWhen=04\nfileReservedTime=48\nflushDiskType=ASYNC_FLUSH\nbrokerRole=ASYNC_MASTER")
	broker := func(group, id int, more string) container {
		return pod(fmt.Sprintf("broker-%d-%d", group, id), fmt.Sprintf("%s -e NAMESRV_ADDR=name-service:9876; -e BROKER_CLUSTER_NAME=broker -e BROKER_NAME=broker-%d -e BROKER_ID=%d "+
			"-v %s/broker-common.conf:/root/rocketmq/broker/conf/broker-common.conf:ro", more, group, id, common))
	}
	const brief = "-e GODDARD_METADATA_WAIT=1s"
	nameServer, master, slave := pod("name-service", ""), broker(0, 0, brief), broker(0, 1, brief)
	slave.logs("copying the master's log")
	s.serves(nameServer.addr(9876))

	// A scale-out: a hook writes another broker's files, once the container runs.
	hook := "mkdir -p /root/store/config && chmod a+rw /root/store/config"
	for _, name := range []string{"topics", "subscriptionGroup"} {
		path := "/root/store/config/" + name + ".json"
		hook += ` && echo -e "` + strings.ReplaceAll(master.sh("cat "+path), `"`, `\"`) + `" > ` + path
	}
	added := broker(1, 0, "-e GODDARD_METADATA_WAIT=10m")
	assert.NotContains(t, added.logs("waiting up to"), "boot success")
	added.sh(hook)
	added.shows("goddard admin topic show GoddardBench", "broker-1")

	controller := pod("controller-0.controller-svc-headless", "-e MY_POD_NAME=controller-0 -e controllerDLegerGroup=ControllerGroup-controller "+
		"-e controllerDLegerPeers=controller0-controller-0.controller-svc-headless:9878 -e controllerStorePath=/root/store")
	member := broker(2, 1, brief+" -e enableControllerMode=true -e controllerAddr=controller-0.controller-svc-headless:9878")
	member.logs("the controller made this broker the master")
	assert.Contains(t, member.sh("cat /root/logs/rocketmqlogs/broker.log"), "logEnd=0")
	s.stopsCleanly(member, controller, added, slave, master, nameServer)
}

type probe struct {
	HTTPGet struct {
		Path string
		Port int
	} `yaml:"httpGet"`
}

type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas    int
		ServiceName string `yaml:"serviceName"`
		Template    struct {
			Spec struct {
				Containers []struct {
					Args      []string
					Env       []struct{ Name, Value string }
					Liveness  probe `yaml:"livenessProbe"`
					Readiness probe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

func TestOurManifests(t *testing.T) {
	s := newDockerNetwork(t)
	f, err := os.Open("../../../deploy/kubernetes/goddard.yaml")
	require.NoError(t, err)
	defer func() { _ = f.Close() }()
	var conf string
	var pods []container
	var probes []string
	for objects := yaml.NewDecoder(f); ; {
		var o object
		err := objects.Decode(&o)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if o.Kind == "ConfigMap" {
			var files []string
			for name, text := range o.Data {
				files = append(files, name, text)
			}
			conf = s.folder(files...)
		}
		for i := range o.Spec.Replicas {
			c, name := o.Spec.Template.Spec.Containers[0], fmt.Sprint(o.Metadata.Name, "-", i)
			options := "-v /home/rocketmq/store -v " + conf + ":/etc/goddard:ro"
			for _, e := range c.Env {
				options += " -e " + e.Name + "=" + e.Value + map[string]string{"MY_POD_NAME": name}[e.Name]
			}
			pods = append(pods, s.start(strings.TrimSuffix(name+"."+o.Spec.ServiceName, "."), options, slim, c.Args...))
			for _, p := range []probe{c.Liveness, c.Readiness} {
				probes = append(probes, "http://"+pods[len(pods)-1].addr(p.HTTPGet.Port)+p.HTTPGet.Path)
			}
		}
	}
	require.Len(t, pods, 9)
	for _, url := range probes {
		s.awaitPage(url)
	}
	s.serves(pods[0].addr(9876))
	s.servesGRPC(pods[8].addr(8081))
	s.stopsCleanly(pods...)
}
