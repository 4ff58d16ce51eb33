package broker

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func (c *client) change(properties string) *protocol.Frame {
	return c.do(protocol.NewRequest(protocol.UpdateBrokerConfig, nil, []byte(properties)))
}

func (c *client) listedSettings() string {
	return string(c.ask(protocol.GetBrokerConfig, nil, nil).Body)
}

// A setting that is read from the start's copy would seem to change and do nothing.
func TestNoChangeableSettingIsReadFromTheStart(t *testing.T) {
	cfg, err := conf.NewBroker(keys{"storePathRootDir": "/store"})
	require.NoError(t, err)
	var changeable []string
	for line := range strings.Lines(cfg.Text()) {
		if _, _, err := cfg.Changed([]byte(line)); err == nil || !strings.Contains(err.Error(), conf.ErrForbidden.Error()) {
			name, _, _ := strings.Cut(line, "=")
			changeable = append(changeable, name)
		}
	}
	require.Contains(t, changeable, "brokerPermission")
	stale := regexp.MustCompile(`(?i)\b(b\.cfg|[a-z]+\.Settings)\.(` + strings.Join(changeable, "|") + `)\b`)
	wiring, err := filepath.Glob("*.go")
	require.NoError(t, err)
	roles, err := filepath.Glob("internal/role/*.go") // the other holder of the start's copy
	require.NoError(t, err)
	require.NotEmpty(t, roles)
	for _, file := range append(wiring, roles...) {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Empty(t, stale.FindAllString(string(text), -1), "%s: read it from the live settings", file)
	}
}

func TestChangedSettingsAreInForceAtOnce(t *testing.T) {
	withRig(t, keys{"autoCreateTopicEnable": "false"}, func(t *testing.T, r *rig) {
		assert.Equal(t, protocol.TopicNotExist, r.do(sending("t", "m")).Code)
		resp := r.change("autoCreateTopicEnable=true\nautoCreateSubscriptionGroup=false\nmaxMessageSize=3\nregionId=north")
		require.NoError(t, resp.Err())
		assert.Contains(t, string(resp.Remark), "only until the next start")
		assert.Contains(t, r.listedSettings(), "\nmaxMessageSize=3\n")

		resp = r.do(sending("t", "abc"))
		require.NoError(t, resp.Err())
		assert.Equal(t, "north", resp.Fields.Get(message.PropRegion))
		assert.Equal(t, protocol.MessageIllegal, r.do(sending("t", "abcd")).Code)
		assert.Equal(t, protocol.SubscriptionGroupNotExist, r.ask(protocol.PullMessage, pulling("t", 0, "*"), nil).Code)

		require.NoError(t, r.change("autoCreateTopicEnable=false\nbrokerPermission=2").Err())
		assert.Equal(t, protocol.TopicNotExist, r.do(sending("u", "m")).Code)
		assert.Equal(t, protocol.NoPermission, r.ask(protocol.PullMessage, pulling("t", 0, "*"), nil).Code)
	})
}

func TestANewCheckIntervalDoesNotWaitForTheOld(t *testing.T) {
	withRig(t, keys{"transactionCheckInterval": "3600000"}, func(t *testing.T, r *rig) {
		r.produceAs("producer")
		r.send("t", "half", "TRAN_MSG", "true", "PGROUP", "p")
		require.NoError(t, r.change("transactionCheckInterval=1000\ntransactionTimeOut=100").Err())
		time.Sleep(1500 * time.Millisecond)
		synctest.Wait()
		require.Len(t, r.asked, 1)
		assert.Equal(t, protocol.CheckTransactionState, (<-r.asked).Code)
	})
}

func TestNameServersHearOfAChangeBeforeItIsAnswered(t *testing.T) {
	withRig(t, keys{"namesrvAddr": nameServerA}, func(t *testing.T, r *rig) {
		a, b := r.nameServer(nameServerA, 0, nil), r.nameServer(nameServerB, 0, nil)
		next := func(n *nameServer, code protocol.Code, addr string) (table body.TopicTable) {
			require.NotEmpty(t, n.requests)
			req := <-n.requests
			require.Equal(t, code, req.Code)
			require.Equal(t, addr, req.Fields.Get("brokerAddr"))
			if code == protocol.RegisterBroker {
				var h header.RegisterBroker
				require.NoError(t, header.Decode(req.Fields, &h))
				reg, err := body.DecodeRegistration(req.Body, h.BodyCRC32, req.Version)
				require.NoError(t, err)
				table.Topics, table.DataVersion = reg.Table.Topics, reg.Table.DataVersion
			}
			return table
		}
		time.Sleep(lastRetryAndABit)
		open := next(a, protocol.RegisterBroker, "127.0.0.1:10911")

		require.NoError(t, r.change("brokerPermission=4").Err())
		closed := next(a, protocol.RegisterBroker, "127.0.0.1:10911")
		assert.Equal(t, body.PermRead, closed.Topics["TBW102"].Perm)
		assert.NotEqual(t, open.DataVersion, closed.DataVersion, "or the name server would keep the old routes")

		require.NoError(t, r.change("brokerIP1=127.0.0.2\nlistenPort=20911").Err())
		next(a, protocol.UnregisterBroker, "127.0.0.1:10911")
		next(a, protocol.RegisterBroker, "127.0.0.2:20911")
		resp := r.dial("127.0.0.1:10911").do(sending("BenchmarkTest", "m"))
		assert.Equal(t, "7F000002000051AF0000000000000000", resp.Fields.Get("msgId"))

		require.NoError(t, r.change("namesrvAddr="+nameServerB).Err())
		next(b, protocol.RegisterBroker, "127.0.0.2:20911")
		synctest.Wait()
		next(a, protocol.UnregisterBroker, "127.0.0.2:20911")
	})
}

// CVE-2023-33246 ran a command through rocketmqHome and filterServerNums, and wrote
// any file through brokerConfigPath.
func TestAChangeOfSettingsIsAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "broker.conf")
	const original = "# mine\ntraceOn = true\n"
	require.NoError(t, os.WriteFile(file, []byte(original), 0o600))
	elsewhere := filepath.ToSlash(filepath.Join(dir, "elsewhere"))
	withRig(t, keys{"configBlackList": "maxMessageSize"}, func(t *testing.T, r *rig) {
		r.live.Get().ConfigFile = file
		before := r.listedSettings()
		for line, code := range map[string]protocol.Code{
			"rocketmqHome=" + elsewhere:              protocol.NoPermission,
			"filterServerNums=1":                     protocol.NoPermission,
			"brokerConfigPath=" + elsewhere:          protocol.NoPermission,
			`broker\u0043onfigPath=` + elsewhere:     protocol.NoPermission,
			"storePathRootDir=" + elsewhere:          protocol.NoPermission,
			"storePathCommitLog=" + elsewhere:        protocol.NoPermission,
			"messageStorePlugIn=x":                   protocol.NoPermission,
			"aclEnable=false":                        protocol.NoPermission,
			"authenticationEnabled=false":            protocol.NoPermission,
			"authorizationEnabled=false":             protocol.NoPermission,
			"authenticationWhitelist=10":             protocol.NoPermission,
			"initAuthenticationUser={}":              protocol.NoPermission,
			"innerClientAuthenticationCredentials=x": protocol.NoPermission,
			"configBlackList=":                       protocol.NoPermission,
			"maxMessageSize=1":                       protocol.NoPermission,
			`regionId=a\nstorePathRootDir=x`:         protocol.SystemError,
			`regionId=a\rb`:                          protocol.SystemError,
			`brokerIP1=::1%a\u0085b`:                 protocol.SystemError,
			"brokerIP1=":                             protocol.SystemError,
			"namesrvAddr=nowhere":                    protocol.SystemError,
			"listenPort=0":                           protocol.SystemError,
			"brokerPermission=rw":                    protocol.SystemError,
			strings.Repeat("traceOn=true\n", 2000):   protocol.SystemError,
		} {
			assert.Equal(t, code, r.change("traceOn=false\n"+line).Code, "%.50s", line)
		}
		assert.Equal(t, before, r.listedSettings())
		saved, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, original, string(saved))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, 1)

		resp := r.change("traceOn=FALSE # why\nbrokerPermission=4")
		require.NoError(t, resp.Err())
		assert.Empty(t, resp.Remark)
		require.NoError(t, os.Chmod(file, 0o400))
		resp = r.change("brokerPermission=2")
		require.NoError(t, resp.Err())
		assert.Contains(t, string(resp.Remark), "read-only")
		assert.Contains(t, r.listedSettings(), "\nbrokerPermission=2\n")
		saved, err = os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, "# mine\ntraceOn=false\nbrokerPermission=4\n", string(saved))
	})
}
