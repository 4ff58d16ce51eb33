//go:build conformance

package networks

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/testca"
)

var servers = flag.String("servers", "", "prove TLS only on the servers whose name has this in it, such as goddard or java-5")

// How far a producer gets.
const (
	noRoute = "no-route" // the name server hung up
	noSend  = "no-send"  // the broker hung up
	denied  = "denied"   // the broker refused its signature
	sent    = "sent"
)

// The clients: plain text, and TLS with no certificate, with one from the servers'
// authority, and with one from another. The last two verify the server.
const plain, anonymous, member, stranger = "plain", "anonymous", "member", "stranger"

const user, secret = "producer", "right-secret"

// setup is a server's TLS, and the clients that Java lets in under it.
type setup struct {
	name, mode string
	file       oracle.Settings
	admits     []string
}

// apply gives a command the setup, as an operator would.
func (s setup) apply(c oracle.Command) oracle.Command {
	c.Files["conf/tls.properties"] = s.file.String()
	options := []string{"-Dtls.config.file=" + c.Dir + "/conf/tls.properties"}
	if s.mode != "" {
		options = append(options, "-Dtls.server.mode="+s.mode)
	}
	if c.Program == string(oracle.JVM) {
		c.Args = slices.Concat(options, slices.DeleteFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "-Dtls.") }))
	}
	c.Env = append(c.Env, "JAVA_OPT_EXT="+strings.Join(options, " "))
	return c
}

func setups(t *testing.T, ca *testca.Authority) (disabled, byDefault, optional, mutual setup) {
	keys, err := filepath.Abs("../../../protocol/certs/testdata")
	require.NoError(t, err)
	certified := func(need string) oracle.Settings {
		file := oracle.Settings{
			"tls.test.mode.enable": "false", "tls.server.need.client.auth": need, "tls.server.authClient": "true", "tls.client.authServer": "true",
		}
		for _, end := range []string{"tls.server.", "tls.client."} {
			file[end+"certPath"], file[end+"trustCertPath"] = ca.Certify("server", keys+"/plain.key"), ca.Cert
			file[end+"keyPath"], file[end+"keyPassword"] = keys+"/guide.key", "123456"
		}
		return file
	}
	return setup{"disabled", "disabled", nil, []string{plain}},
		setup{"default", "", nil, []string{plain, anonymous}}, // the others do not trust a self-signed certificate
		setup{"optional", "permissive", certified("optional"), []string{plain, anonymous, member, stranger}},
		setup{"mutual", "enforcing", certified("require"), []string{member}}
}

// attempt is one producer's try to send, and how far it should get.
type attempt struct{ name, nameServer, client, secret, want string }

type tlsCases struct {
	*testing.T
	boots    errgroup.Group
	attempts []attempt
}

func (p *tlsCases) boot(nameServer, broker oracle.Command) {
	p.boots.Go(func() error {
		if err := start(p.T, nameServer); err != nil {
			return err
		}
		return start(p.T, broker)
	})
}

// nameServer proves a name server's setup. Its broker is Goddard's, with the same
// setup and with a listener that a Java name server must ignore.
func (p *tlsCases) nameServer(server oracle.Server, s setup) {
	if !strings.Contains(server.Name(), *servers) {
		return
	}
	ns := oracletest.NewNode(p.T)
	b := newBrokerNode(p.T, ns)
	extra := "outside://" + oracletest.NewNode(p.T).Addr()
	b.Settings["extraListeners"], b.Settings["advertisedListeners"] = extra, extra
	p.boot(s.apply(server.NameServer(ns)), s.apply(ours.Broker(b)))
	for _, client := range []string{plain, anonymous, member, stranger} {
		want := noRoute
		if slices.Contains(s.admits, client) {
			want = sent
		}
		p.attempts = append(p.attempts, attempt{fmt.Sprintf("%s/name-server/%s/%s", server.Name(), s.name, client), ns.Addr(), client, "", want})
	}
}

// broker proves a broker's setup with signed clients, behind a name server that lets all in.
func (p *tlsCases) broker(server oracle.Server, s, open setup, aclVersion int) {
	if !strings.Contains(server.Name(), *servers) {
		return
	}
	ns := oracletest.NewNode(p.T)
	b := newBrokerNode(p.T, ns)
	const auth = "org.apache.rocketmq.auth."
	if b.Settings["aclEnable"] = "true"; aclVersion == 2 {
		maps.Copy(b.Settings, oracle.Settings{
			"aclEnable": "false", "authenticationEnabled": "true", "authorizationEnabled": "true",
			"authenticationMetadataProvider": auth + "authentication.provider.LocalAuthenticationMetadataProvider",
			"authorizationMetadataProvider":  auth + "authorization.provider.LocalAuthorizationMetadataProvider",
			"initAuthenticationUser":         fmt.Sprintf(`{"username":%q,"password":%q}`, user, secret),
		})
	}
	command := s.apply(server.Broker(b))
	command.Files["conf/plain_acl.yml"] = fmt.Sprintf("accounts:\n  - accessKey: %s\n    secretKey: %s\n    defaultTopicPerm: PUB\n", user, secret)
	p.boot(open.apply(ours.NameServer(ns)), command)
	add := func(client, secret, want string) {
		p.attempts = append(p.attempts, attempt{fmt.Sprintf("%s/acl-%d/%s/%s/%s", server.Name(), aclVersion, s.name, client, secret), ns.Addr(), client, secret, want})
	}
	add(s.admits[len(s.admits)-1], "wrong-secret", denied)
	for _, client := range []string{plain, anonymous, member} {
		if slices.Contains(s.admits, client) {
			add(client, secret, sent)
		} else {
			add(client, secret, noSend)
		}
	}
}

// Every attempt has one expected end, whether its server is Java's or Goddard's.
func TestClientsAreLetInAsOnJava(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "ours")
	java4, java5 := reference(t, oracle.Reference4), reference(t, oracle.Reference5)
	disabled, byDefault, optional, mutual := setups(t, ca)
	p := &tlsCases{T: t}
	p.boots.SetLimit(3)
	p.broker(java4, mutual, optional, 1)
	p.broker(java5, mutual, optional, 2)
	for _, s := range []setup{disabled, byDefault, optional, mutual} {
		for _, server := range []oracle.Server{java4, java5, ours} {
			p.nameServer(server, s)
		}
		if s.name != optional.name {
			p.broker(ours, s, optional, 1)
			p.broker(ours, s, optional, 2)
		}
	}
	require.NoError(t, p.boots.Wait())
	require.NotEmpty(t, p.attempts)
	t.Logf("the servers are up, for %d attempts by each Java client", len(p.attempts))

	// A client gives up on a busy server as on one that hangs up, so those that
	// should get through go first, and show that all is ready.
	slices.SortStableFunc(p.attempts, func(a, b attempt) int { return cmp.Compare(hangsUp(a), hangsUp(b)) })
	var lines strings.Builder
	own, foreign := ca.Issue("member"), testca.New(t, "theirs").Issue("stranger")
	for _, a := range p.attempts {
		pair := map[string]testca.Pair{member: own, stranger: foreign}[a.client]
		fmt.Fprintln(&lines, strings.Join([]string{a.name, a.nameServer, a.client, pair.Cert, pair.Key, user, a.secret, a.want}, "\t"))
	}
	list := filepath.Join(t.TempDir(), "attempts")
	require.NoError(t, os.WriteFile(list, []byte(lines.String()), 0o644))
	var clients sync.WaitGroup
	for _, java := range []oracle.Java{java4, java5} {
		clients.Go(func() {
			out, err := runJava(t, java, "Attempts.java", list, ca.Cert)
			assert.NoError(t, err, out)
			for _, a := range p.attempts {
				_, rest, _ := strings.Cut(out, "\n"+a.name+"\t")
				line, _, _ := strings.Cut(rest, "\n")
				got, cause, _ := strings.Cut(line, "\t")
				assert.Equal(t, a.want, got, "the client of %s at %s: %s", java.Version, a.name, cause)
			}
		})
	}
	clients.Wait()

	rlog.SetLogLevel("fatal")
	for _, a := range p.attempts {
		if a.client == plain { // the Go client has no TLS
			clients.Go(func() { tryGoClient(t, a) })
		}
	}
	clients.Wait()
}

func hangsUp(a attempt) int { return slices.Index([]string{sent, denied, noSend, noRoute}, a.want) }

func tryGoClient(t *testing.T, a attempt) {
	options := []producer.Option{producer.WithNameServer([]string{a.nameServer}), producer.WithInstanceName(a.name), producer.WithRetry(0)}
	if a.secret != "" {
		options = append(options, producer.WithCredentials(primitive.Credentials{AccessKey: user, SecretKey: a.secret}))
	}
	p, err := producer.NewDefaultProducer(options...)
	if !assert.NoError(t, err) || !assert.NoError(t, p.Start()) {
		return
	}
	defer func() { _ = p.Shutdown() }()
	for deadline := time.Now().Add(time.Minute); ; {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		_, err = p.SendSync(ctx, primitive.NewMessage("greetings", []byte("hello")))
		cancel()
		if err == nil || a.want != sent || time.Now().After(deadline) {
			assert.Equal(t, a.want == sent, err == nil, "the Go client at %s: %v", a.name, err)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}
