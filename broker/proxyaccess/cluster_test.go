package proxyaccess

// The servers, on a simulated network and simulated disks.

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/simnet"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// keys are lines of a config file.
type keys = map[string]string

func join(all ...keys) keys {
	joined := keys{}
	for _, some := range all {
		maps.Copy(joined, some)
	}
	return joined
}

const (
	nameServer = "10.0.0.1:9876"
	proxyHost  = "10.0.1.1"
	clientHost = "10.0.3.1"
	// catchUp is long enough for a proxy to see any change on a broker.
	catchUp = 10 * time.Second
)

func credentialsOf(name string) acl.Credentials {
	return acl.Credentials{AccessKey: name, SecretKey: name + "-secret"}
}

func signingAs(name string) keys {
	return keys{"innerClientAuthenticationCredentials": fmt.Sprintf(`{"accessKey":%q,"secretKey":%q}`, name, credentialsOf(name).SecretKey)}
}

// keepingUsers is for a broker, and checking for a broker or a proxy.
func keepingUsers() keys {
	return join(signingAs("servers"), keys{"initAuthenticationUser": `{"username":"operator","password":"operator-secret"}`})
}

func checking() keys { return keys{"authenticationEnabled": "true", "authorizationEnabled": "true"} }

func withACL2() keys { return join(keepingUsers(), checking()) }

const accounts = `
accounts:
- {accessKey: operator, secretKey: operator-secret, admin: true}
- {accessKey: servers, secretKey: servers-secret, admin: true}
- {accessKey: the-tenant, secretKey: the-tenant-secret, topicPerms: [Mine=PUB|SUB], groupPerms: [mine=SUB]}
- {accessKey: the-reader, secretKey: the-reader-secret, topicPerms: [Mine=SUB], groupPerms: [mine=SUB]}
- {accessKey: the-writer, secretKey: the-writer-secret, topicPerms: [Mine=PUB]}
`

func withACL1(t *testing.T, file string) keys {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "conf"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, "conf", "plain_acl.yml"), []byte(file), 0o600))
	return join(signingAs("servers"), keys{"aclEnable": "true", "rocketmqHome": home})
}

type dialer = func(ctx context.Context, addr string) (net.Conn, error)

// A cluster is a name server, some masters and one proxy.
type cluster struct {
	t       *testing.T
	network *simnet.Network // nil on the real one
	dialers map[string]dialer
	admin   *remoting.Client
	log     logText

	// brokers are the masters' addresses, in the order of their names.
	brokers                 []string
	proxyAddr, remotingAddr string
	clients                 int

	disks     map[string]*crashfs.FS
	processes map[string]*simnet.Process
	stop      map[string]func() error // by address
}

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (c *cluster) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&c.log, nil)) }

func simulate(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{
			t: t, network: simnet.New(1), dialers: map[string]dialer{},
			disks: map[string]*crashfs.FS{}, processes: map[string]*simnet.Process{}, stop: map[string]func() error{},
		}
		c.admin = remoting.NewClient(remoting.Config{Dial: c.dialerAt("10.0.9.1"), Sign: credentialsOf("operator").Sign}, nil)
		t.Cleanup(func() {
			_ = c.admin.Close() // it never fails
			c.halt(c.proxyAddr)
			for _, addr := range append(c.brokers, nameServer) {
				c.halt(addr)
			}
			time.Sleep(time.Minute) // for the goroutines that wait out a timeout
			require.NotContains(t, c.log.String(), "-secret")
		})
		c.startNameServer()
		test(t, c)
	})
}

func (c *cluster) dialerAt(host string) dialer {
	if c.network == nil {
		return func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	if c.dialers[host] == nil {
		c.dialers[host] = c.network.Start(netip.MustParseAddr(host)).Dial
	}
	return c.dialers[host]
}

func (c *cluster) boot(addr string) *simnet.Process {
	c.processes[addr] = c.network.Start(netip.MustParseAddrPort(addr).Addr())
	return c.processes[addr]
}

func (c *cluster) halt(addr string) {
	if stop := c.stop[addr]; stop != nil {
		delete(c.stop, addr)
		require.NoError(c.t, stop())
	}
}

func (c *cluster) startNameServer() {
	process := c.boot(nameServer)
	cfg, err := conf.NewNamesrv(nil)
	require.NoError(c.t, err)
	listener, err := process.Listen(nameServer)
	require.NoError(c.t, err)
	server, err := namesrv.Start(cfg, namesrv.Options{Listener: listener, Dial: process.Dial, FS: crashfs.New(0)})
	require.NoError(c.t, err)
	c.stop[nameServer] = server.Close
}

func brokerName(n int) string { return "broker-" + string(rune('a'+n)) }

func proxySettings(t *testing.T, mode conf.ProxyMode, settings keys) *conf.Proxy {
	cfg, _, err := conf.LoadProxy(conf.ProxySources{Sources: conf.Sources{Settings: settings}, Mode: string(mode)})
	require.NoError(t, err)
	cfg.TLS.Mode = "disabled" // which spares the making of a key
	return cfg
}

// tryBroker starts the nth master, or restarts it on its disk. Unless proxied is nil, it has the proxy inside.
func (c *cluster) tryBroker(n int, settings, proxied keys) error {
	host := fmt.Sprint("10.0.2.", n+1)
	addr := host + ":10911"
	if n == len(c.brokers) {
		c.brokers, c.disks[addr] = append(c.brokers, addr), crashfs.New(1)
	}
	c.halt(addr)
	cfg, err := conf.NewBroker(join(keys{
		"brokerName": brokerName(n), "namesrvAddr": nameServer, "brokerIP1": host, "brokerIP2": host, "bindAddress": host,
		"storePathRootDir": "/store", "mappedFileSizeCommitLog": "262144", "mappedFileSizeConsumeQueue": "6000",
		"maxHashSlotNum": "16", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096", "transactionCheckInterval": "5000",
		"recallMessageEnable": "true",
	}, settings))
	require.NoError(c.t, err)
	cfg.TimerWheelPlaces = 512 // Java's has 37 MiB
	process := c.boot(addr)
	opts := broker.Options{FS: c.disks[addr], Listen: process.Listen, Dial: process.Dial, Log: c.logger()}
	if proxied != nil {
		opts.Proxy = proxySettings(c.t, conf.LocalMode, proxied)
		opts.Proxy.Join(cfg)
		c.proxyAddr, c.remotingAddr = host+":8081", host+":8080"
	}
	server, err := broker.Start(cfg, opts)
	if err == nil {
		c.stop[addr] = server.Close
	}
	return err
}

func (c *cluster) startBroker(n int, settings keys) {
	require.NoError(c.t, c.tryBroker(n, settings, nil))
}

// lending is for a proxy in cluster mode that signs with the brokers' own credentials.
func lending() keys {
	return join(signingAs("servers"), keys{"enableAclRpcHookForClusterMode": "true"})
}

func (c *cluster) startProxy(settings keys) {
	c.proxyAddr, c.remotingAddr = proxyHost+":8081", proxyHost+":8080"
	process := c.boot(c.proxyAddr)
	cfg := proxySettings(c.t, conf.ClusterMode, join(keys{"namesrvAddr": nameServer, "bindAddress": proxyHost}, settings))
	server, err := proxy.Start(cfg, proxy.Options{FS: crashfs.New(1), Listen: process.Listen, Dial: process.Dial, Log: c.logger()})
	require.NoError(c.t, err)
	c.stop[c.proxyAddr] = server.Close
}

// inBothModes runs a test on a proxy, with one broker that has the usual topics and users.
func inBothModes(t *testing.T, ofBroker, ofProxy keys, test func(*testing.T, *cluster)) {
	t.Run("local", func(t *testing.T) {
		simulate(t, func(t *testing.T, c *cluster) {
			require.NoError(t, c.tryBroker(0, ofBroker, join(ofProxy)))
			c.furnish(0, ofBroker)
			test(t, c)
		})
	})
	t.Run("cluster", func(t *testing.T) {
		simulate(t, func(t *testing.T, c *cluster) {
			c.startBroker(0, ofBroker)
			c.furnish(0, ofBroker)
			c.startProxy(join(lending(), ofProxy))
			test(t, c)
		})
	})
}

// ask makes a request of the nth master, as the operator.
func (c *cluster) ask(n int, code protocol.Code, h header.Header, content any) *protocol.Frame {
	c.t.Helper()
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	if content != nil {
		req.Body = fastjson.Marshal(content)
	}
	resp, err := c.admin.Call(c.t.Context(), c.brokers[n], req)
	require.NoError(c.t, err)
	require.NoError(c.t, resp.Err(), code.RequestName())
	return resp
}

func (c *cluster) createTopic(n int, topic string) {
	c.ask(n, protocol.UpdateAndCreateTopic, &header.CreateTopic{Topic: topic, DefaultTopic: "TBW102", ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG"}, nil)
}

// createUser takes entries of the form: resource actions sources...
func (c *cluster) createUser(n int, name string, entries ...string) {
	c.ask(n, protocol.AuthCreateUser, &header.UserName{Name: name}, &body.User{Name: name, Password: credentialsOf(name).SecretKey, Type: "Normal"})
	for _, entry := range entries {
		c.grant(n, name, "Allow", entry)
	}
}

func (c *cluster) grant(n int, name, decision, entry string) {
	words, subject := strings.Fields(entry), "User:"+name
	policy := body.Policy{Type: "Custom", Entries: []body.PolicyEntry{{Resource: words[0], Actions: strings.Split(words[1], ","), SourceIPs: words[2:], Decision: decision}}}
	c.ask(n, protocol.AuthCreateACL, &header.Subject{Subject: subject}, &body.ACL{Subject: subject, Policies: []body.Policy{policy}})
}

func (c *cluster) updateUser(n int, user body.User) {
	c.ask(n, protocol.AuthUpdateUser, &header.UserName{Name: user.Name}, &user)
}

// furnish gives a broker two topics and, if it keeps users, those that accounts has for ACL 1.0.
func (c *cluster) furnish(n int, settings keys) {
	c.createTopic(n, "Mine")
	c.createTopic(n, "Theirs")
	if settings["initAuthenticationUser"] == "" {
		return
	}
	c.createUser(n, "the-tenant", "Topic:Mine Pub,Sub", "Group:mine Sub")
	c.createUser(n, "the-reader", "Topic:Mine Sub", "Group:mine Sub")
	c.createUser(n, "the-writer", "Topic:Mine Pub")
	c.createUser(n, "the-disabled", "Topic:Mine Pub,Sub", "Group:mine Sub")
	c.updateUser(n, body.User{Name: "the-disabled", Status: "disable"})
}
