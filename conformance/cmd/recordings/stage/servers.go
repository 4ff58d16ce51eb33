package stage

import (
	"fmt"
	"maps"
	"path/filepath"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// NameServerPort is the name server's port in every recording.
const NameServerPort = 9876

// BrokerPort is the main port of a recording's broker. The first has the index 0.
func BrokerPort(index int) int { return 10911 + 10*index }

func nameServerAddr() string { return oracle.Node{Port: NameServerPort}.Addr() }

func (s *Stage) startNameServer() {
	var err error
	node := oracle.Node{Dir: filepath.Join(s.cfg.Dir, "namesrv"), Port: NameServerPort}
	s.nameServer, err = oracle.Start(s.ctx, s.cfg.Server.NameServer(node))
	require.NoError(s, err)
}

func (s *Stage) killServers() {
	for _, b := range s.brokers {
		if b.process != nil {
			b.process.Kill()
		}
	}
	if s.nameServer != nil {
		s.nameServer.Kill()
	}
}

// A Broker keeps its ports and its store from one start to the next.
type Broker struct {
	// Admin signs the requests of [Broker.Call], if it has an access key.
	Admin acl.Credentials

	s       *Stage
	node    oracle.Node
	process *oracle.Process
}

// StartBroker starts a broker, which is named broker-a unless the settings say otherwise.
func (s *Stage) StartBroker(settings oracle.Settings) *Broker {
	return s.StartBrokerWithFiles(settings, nil)
}

// StartBrokerWithFiles first writes files, by their paths under the broker's ROCKETMQ_HOME.
func (s *Stage) StartBrokerWithFiles(settings oracle.Settings, files map[string]string) *Broker {
	all := oracle.Settings{
		// Java otherwise refuses a send that a busy machine held up.
		"brokerFastFailureEnable":     "false",
		"osPageCacheBusyTimeOutMills": "60000",
		"mappedFileSizeCommitLog":     strconv.Itoa(64 << 20),
		"flushDiskType":               "ASYNC_FLUSH",
	}
	maps.Copy(all, settings)
	index := len(s.brokers)
	if index == 0 {
		s.recording.Broker = maps.Clone(all)
		for _, key := range []string{"brokerName", "brokerIP1", "storePathRootDir"} {
			delete(s.recording.Broker, key)
		}
	}
	b := &Broker{s: s, node: oracle.Node{
		Dir: filepath.Join(s.cfg.Dir, fmt.Sprint("broker-", index+1)), Port: BrokerPort(index),
		NameServers: []string{nameServerAddr()}, Settings: all,
	}}
	s.brokers = append(s.brokers, b)
	require.NoError(s, oracle.Command{Files: files}.WriteFiles(b.node.Dir))
	b.Start()
	return b
}

// Start runs the broker again after Stop or Kill, and waits for its boot line.
func (b *Broker) Start() {
	var err error
	b.process, err = oracle.Start(b.s.ctx, b.s.cfg.Server.Broker(b.node))
	require.NoError(b.s, err)
}

// Stop ends the broker with SIGTERM, and waits for that.
func (b *Broker) Stop() { require.NoError(b.s, b.process.Stop(b.s.ctx)) }

// Kill ends the broker with SIGKILL.
func (b *Broker) Kill() { b.process.Kill() }

// Pause freezes the broker with SIGSTOP.
func (b *Broker) Pause() { require.NoError(b.s, b.process.Pause()) }

// Resume undoes Pause.
func (b *Broker) Resume() { require.NoError(b.s, b.process.Resume()) }

// Addr is the address that the broker listens on, whichever it advertises.
func (b *Broker) Addr() string { return b.node.Addr() }

// StoreDir is the broker's default storePathRootDir.
func (b *Broker) StoreDir() string { return filepath.Join(b.node.Dir, "store") }

// Call sends the broker one request of the scene's own. A response other than success
// comes with a [*protocol.Error].
func (b *Broker) Call(code protocol.Code, fields protocol.Fields) (*protocol.Frame, error) {
	var config remoting.Config
	if b.Admin.AccessKey != "" {
		config.Sign = b.Admin.Sign
	}
	return b.s.call(b.Addr(), config, protocol.NewRequest(code, fields, nil))
}

func (s *Stage) call(addr string, config remoting.Config, request *protocol.Frame) (*protocol.Frame, error) {
	require.Nil(s, s.capture, "the scene's own %s would be in the capture", request.Name())
	client := remoting.NewClient(config, nil)
	defer func() { _ = client.Close() }()
	reply, err := client.Call(s.ctx, addr, request)
	if err != nil {
		return nil, err
	}
	return reply, reply.Err()
}
