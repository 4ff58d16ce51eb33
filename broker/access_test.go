package broker

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/cluster"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/remotingapi"
	"github.com/goddard-mq/goddard/internal/userfile"
	"github.com/goddard-mq/goddard/protocol"
	signing "github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// What a request changes or reads messages of.
const (
	nothing = 0
	aTopic  = 1 << iota
	aGroup
	theCluster
)

func touchedBy() map[protocol.Code]int {
	all := map[protocol.Code]int{}
	for touched, codes := range map[int][]protocol.Code{
		aTopic: {
			protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.SendReplyMessage, protocol.SendReplyMessageV2,
			protocol.RecallMessage, protocol.EndTransaction, protocol.ResumeCheckHalfMessage, protocol.QueryMessage, protocol.ViewMessageByID,
			protocol.UpdateAndCreateTopic, protocol.UpdateAndCreateTopicList, protocol.DeleteTopicInBroker,
		},
		aGroup: {
			protocol.ConsumerSendMsgBack, protocol.UnregisterClient, protocol.GetConsumerListByGroup, protocol.UpdateAndCreateSubscriptionGroup,
			protocol.UpdateAndCreateSubscriptionGroupList, protocol.DeleteSubscriptionGroup,
		},
		aTopic | aGroup: {
			protocol.PullMessage, protocol.LitePullMessage, protocol.PopMessage, protocol.PeekMessage, protocol.Notification, protocol.AckMessage,
			protocol.BatchAckMessage, protocol.ChangeMessageInvisibleTime, protocol.QueryAssignment, protocol.SetMessageRequestMode,
			protocol.QueryConsumerOffset, protocol.UpdateConsumerOffset, protocol.InvokeBrokerToResetOffset, protocol.Heartbeat,
			protocol.LockBatchMQ, protocol.UnlockBatchMQ, protocol.UpdateAndGetGroupForbidden, protocol.CloneGroupOffset,
			protocol.ConsumeMessageDirectly,
		},
		nothing: {
			protocol.PollingInfo, protocol.GetAllMessageRequestMode, protocol.GetAllConsumerOffset, protocol.GetMinOffset, protocol.GetMaxOffset,
			protocol.SearchOffsetByTimestamp, protocol.GetEarliestMsgStoreTime, protocol.CheckClientConfig, protocol.GetConsumerConnectionList,
			protocol.GetProducerConnectionList, protocol.GetTopicConfig, protocol.GetAllTopicConfig, protocol.GetSubscriptionGroupConfig,
			protocol.GetAllSubscriptionGroupConfig, protocol.GetTopicStatsInfo, protocol.GetConsumeStats, protocol.GetBrokerConfig,
			protocol.GetSystemTopicListFromBroker, protocol.GetAllProducerInfo, protocol.QueryTopicConsumeByWho, protocol.QueryTopicsByConsumer,
			protocol.QuerySubscriptionByConsumer, protocol.QueryConsumeTimeSpan, protocol.QueryCorrectionOffset, protocol.GetBrokerConsumeStats,
			protocol.QueryConsumeQueue, protocol.InvokeBrokerToGetConsumerStatus, protocol.GetConsumerRunningInfo, protocol.GetBrokerRuntimeInfo,
			protocol.ViewBrokerStatsData, protocol.GetBrokerClusterACLInfo, protocol.GetBrokerClusterACLConfig, protocol.AuthGetUser,
			protocol.AuthListUser, protocol.AuthGetACL, protocol.AuthListACL, protocol.GetAllDelayOffset, protocol.GetTimerCheckPoint,
			protocol.GetTimerMetrics, mirror.GetDeletions, protocol.GetBrokerHAStatus, protocol.GetBrokerEpochCache,
		},
		theCluster: {
			protocol.UpdateBrokerConfig, protocol.CleanExpiredConsumeQueue, protocol.CleanUnusedTopic, protocol.DeleteExpiredCommitLog,
			protocol.UpdateAndCreateACLConfig, protocol.DeleteACLConfig, protocol.UpdateGlobalWhiteAddrsConfig, protocol.AuthCreateUser,
			protocol.AuthUpdateUser, protocol.AuthDeleteUser, protocol.AuthCreateACL, protocol.AuthUpdateACL, protocol.AuthDeleteACL,
			protocol.NotifyMinBrokerIDChange, protocol.ExchangeBrokerHAInfo, mirror.GetChanges, protocol.NotifyBrokerRoleChanged,
			cluster.CopyProgress,
		},
	} {
		for _, code := range codes {
			all[code] = touched
		}
	}
	return all
}

func TestEveryRequestIsTriedByATenant(t *testing.T) {
	for _, code := range remotingapi.Codes() {
		assert.Contains(t, touchedBy(), code, "say in touchedBy what %s touches", code.RequestName())
	}
}

const testAccounts = `accounts:
- {accessKey: the-admin, secretKey: the-admin-secret, admin: true}
- {accessKey: the-tenant, secretKey: the-tenant-secret, topicPerms: [Mine=PUB|SUB], groupPerms: [g=SUB]}
`

// bothVersions runs a test under each version, with the rights of testAccounts.
func bothVersions(t *testing.T, extra keys, test func(*testing.T, *rig)) {
	for name, on := range map[string]keys{
		"1.0": {"aclEnable": "true"},
		"2.0": {"authenticationEnabled": "true", "authorizationEnabled": "true", "migrateAuthFromV1Enabled": "true"},
	} {
		t.Run(name, func(t *testing.T) {
			on["rocketmqHome"] = homeWith(t, testAccounts)
			maps.Copy(on, extra)
			withRig(t, on, test)
		})
	}
}

func homeWith(t *testing.T, accounts string) string {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "conf"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, "conf", "plain_acl.yml"), []byte(accounts), 0o600))
	return home
}

func signedBy(who string, req *protocol.Frame) *protocol.Frame {
	req = req.Clone()
	signing.Credentials{AccessKey: who, SecretKey: who + "-secret"}.Sign(req)
	return req
}

func asking(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := success(h, content)
	return protocol.NewRequest(code, req.Fields, req.Body)
}

func denied(t *testing.T, resp *protocol.Frame, about ...any) {
	t.Helper()
	assert.Contains(t, string(resp.Remark), "access denied", about...)
}

// filesUnder returns every file's content.
func filesUnder(t *testing.T, fs vfs.FS, dir string) map[string]string {
	entries, err := fs.List(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name); e.Dir {
			maps.Copy(files, filesUnder(t, fs, path))
		} else {
			data, err := vfs.ReadFile(fs, path)
			require.NoError(t, err)
			files[path] = string(data)
		}
	}
	return files
}

// naming returns a request with every field and body member that any request needs.
func naming(code protocol.Code, topic, group string, logOffset int64) *protocol.Frame {
	req := sending(topic, "")
	id := message.OffsetID{Host: testHost, LogOffset: logOffset}.String()
	for key, value := range (keys{
		"topic": topic, "consumerGroup": group, "group": group, "groupName": group, "destGroup": group, "compareGroup": group, "queueId": "0",
		"readQueueNums": "1", "writeQueueNums": "1", "perm": "6", "topicFilterType": "SINGLE_TAG", "delayLevel": "0", "commitOffset": "1",
		"offset": fmt.Sprint(logOffset), "commitLogOffset": fmt.Sprint(logOffset), "msgId": id, "timestamp": "0",
		"username": "intruder", "subject": "User:the-tenant", "accessKey": "the-tenant", "secretKey": "changed-it", "globalWhiteAddrs": "*",
	}) {
		req.Fields = req.Fields.With(key, value)
	}
	req.Code, req.Body = code, fmt.Appendf(nil, `{"clientID":"c","clientId":"c","topic":%[1]q,"consumerGroup":%[2]q,"groupName":%[2]q,"password":"p",
		"consumerDataSet":[{"groupName":%[2]q,"subscriptionDataSet":[{"topic":%[1]q}]}],"mqSet":[{"topic":%[1]q}],"acks":[{"c":%[2]q,"t":%[1]q}],
		"topicConfigList":[{"topicName":%[1]q}],"groupConfigList":[{"groupName":%[2]q}]}`, topic, group)
	return req
}

var testHost = netip.MustParseAddrPort("127.0.0.1:10911")

func TestUnsignedRequestsChangeNothing(t *testing.T) {
	bothVersions(t, nil, func(t *testing.T, r *rig) {
		state := func() any {
			time.Sleep(time.Minute) // past every flush
			synctest.Wait()
			return []any{filesUnder(t, r.disk, "/store/config"), filesUnder(t, vfs.OS(), r.cfg.RocketmqHome), r.store.Marks().Written, r.clients.Consumers("g")}
		}
		require.NoError(t, r.do(signedBy("the-tenant", sending("Mine", "first"))).Err())
		before := state()
		for _, c := range []*client{r.client, r.dial(r.ports.fast.Addr().String())} {
			for _, code := range append(remotingapi.Codes(), 0, 9999) {
				req := naming(code, "Mine", "g", 0)
				denied(t, c.do(req), code)
				denied(t, c.do(protocol.NewRequest(code, nil, nil)), code)
				denied(t, c.do(with(req.Clone(), "AccessKey", "the-admin")), code)
				denied(t, c.do(with(signedBy("the-tenant", req), "AccessKey", "the-admin")), code)
				denied(t, c.do(signedBy("a-stranger", req)), code)
				require.NoError(t, c.conn.Notify(req))
			}
		}
		assert.Equal(t, before, state())
	})
}

func TestATenantIsKeptToItsOwn(t *testing.T) {
	bothVersions(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.do(signedBy("the-admin", sending("Theirs", "secret", message.PropRealTopic, "Mine"))).Err())
		mine := r.store.Marks().Written
		require.NoError(t, r.do(signedBy("the-tenant", sending("Mine", "own"))).Err())
		half := r.store.Marks().Written
		require.NoError(t, r.do(signedBy("the-admin", sending("Theirs", "half", message.PropTransaction, "true", "PGROUP", "p"))).Err())
		tenant := func(req *protocol.Frame) *protocol.Frame { return r.do(signedBy("the-tenant", req)) }

		for code, touched := range touchedBy() {
			// In ACL 1.0, reading figures and offsets is open to every account.
			if touched == nothing || (code == protocol.QueryConsumerOffset && r.cfg.ACLEnable) {
				continue
			}
			denied(t, tenant(naming(code, "Theirs", "theirs", 0)), code)
			if touched&aTopic != 0 {
				denied(t, tenant(naming(code, "Theirs", "g", 0)), code)
			}
			if touched&aGroup != 0 {
				denied(t, tenant(naming(code, "Mine", "theirs", mine)), code)
			}
		}
		for _, code := range []protocol.Code{protocol.ViewMessageByID, protocol.ConsumerSendMsgBack, protocol.EndTransaction} {
			denied(t, tenant(naming(code, "Mine", "g", 0)), "by offset", code)
			denied(t, tenant(naming(code, "Mine", "g", half)), "by offset", code)
		}
		for _, topic := range []string{"%RETRY%theirs", "%RETRY%g_Mine", "%DLQ%theirs"} {
			denied(t, tenant(naming(protocol.PullMessage, topic, "g", 0)), topic)
			denied(t, tenant(sending(topic, "x")), topic)
		}
		denied(t, tenant(with(sending("Theirs", "x"), "topic", "Mine")), "a short header's topic is b")
		denied(t, tenant(with(naming(protocol.SendMessage, "Theirs", "g", 0), "b", "Mine")), "and a long one's is not")
		twice := sending("Mine", "x")
		twice.Fields = append(twice.Fields, protocol.Field{Key: []byte("b"), Value: []byte("Theirs")})
		denied(t, tenant(twice), "the later of two counts")
		for _, code := range []protocol.Code{protocol.GetBrokerClusterACLConfig, protocol.AuthListUser, protocol.AuthGetUser} {
			denied(t, tenant(naming(code, "Mine", "g", 0)), code)
		}

		assert.NoError(t, tenant(asking(protocol.ViewMessageByID, &header.Offset{Offset: mine}, nil)).Err())
		assert.NoError(t, tenant(naming(protocol.ConsumerSendMsgBack, "Mine", "g", mine)).Err())
		assert.NoError(t, tenant(naming(protocol.Heartbeat, "%RETRY%g", "g", 0)).Err())
		assert.NoError(t, tenant(sending("%RETRY%g", "again")).Err())
		assert.NotContains(t, string(tenant(naming(protocol.AckMessage, "%RETRY%g_Mine", "g", 0)).Remark), "access denied")
		assert.Equal(t, []string{"own"}, bodies(t, tenant(asking(protocol.PullMessage, pulling("Mine", 0, "*"), nil))))
		assert.Len(t, r.stored("Theirs"), 1)
	})
}

type silentPeer struct{ clients.Peer }

func (silentPeer) RemoteAddr() netip.AddrPort { return testHost }

func TestCheckingASendAllocatesNothing(t *testing.T) {
	bothVersions(t, nil, func(t *testing.T, r *rig) {
		req := signedBy("the-tenant", sending("Mine", "x"))
		require.NoError(t, r.do(req).Err())
		guard, verifier, batch := acl.NewGuard(&r.cfg.Access, r.accounts, r.users), new(signing.Verifier), new(core.Batch)
		caller := core.Caller{Client: &core.Client{Peer: silentPeer{}}}
		m := core.Message{Topic: []byte("Mine"), Body: []byte("x"), Properties: message.Properties{}.With(message.PropUniqKey, "1")}
		var err error
		synctest.Wait() // AllocsPerRun counts every goroutine's, and the broker's own are still starting
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			if caller.Principal, err = guard.Authenticate(verifier, req, testHost.Addr()); err == nil {
				err = r.core.Producer.Add(batch, &caller, &m)
			}
		}))
		assert.False(t, caller.Principal.Unlimited())
		assert.NoError(t, err)
	})
}

func TestAnEditedFileTakesEffect(t *testing.T) {
	home := homeWith(t, testAccounts)
	withRig(t, keys{"aclEnable": "true", "rocketmqHome": home}, func(t *testing.T, r *rig) {
		rewrite := func(text string) {
			require.NoError(t, os.WriteFile(filepath.Join(home, "conf", "plain_acl.yml"), []byte(text), 0o600))
			time.Sleep(3 * acl.ReloadInterval)
		}
		rewrite("accounts: []")
		denied(t, r.do(signedBy("the-admin", sending("T", "x"))))
		rewrite("globalWhiteRemoteAddresses: ['127.0.0.*']")
		r.send("T", "unsigned")

		require.NoError(t, r.Close())
		r.settings["rocketmqHome"] = t.TempDir()
		assert.ErrorContains(t, r.start(), "there is no "+r.settings["rocketmqHome"])
		assert.NoError(t, CheckAccounts(&r.cfg))
		rewrite("accounts: [")
		assert.ErrorContains(t, CheckAccounts(&r.cfg), "plain_acl.yml: yaml: line 1")
	})
}

func usersOn() keys {
	return keys{
		"authenticationEnabled": "true", "authorizationEnabled": "true", "initAuthenticationUser": `{"username":"root","password":"root-secret"}`,
		"innerClientAuthenticationCredentials": `{"accessKey":"inner","secretKey":"inner-secret"}`,
	}
}

func creating(name string) *protocol.Frame {
	return asking(protocol.AuthCreateUser, &header.UserName{Name: name}, &body.User{Password: name + "-secret"})
}

func granting(name, resource, action string) *protocol.Frame {
	entry := body.PolicyEntry{Resource: resource, Actions: []string{action}, Decision: "Allow"}
	return asking(protocol.AuthCreateACL, nil, &body.ACL{Subject: "User:" + name, Policies: []body.Policy{{Entries: []body.PolicyEntry{entry}}}})
}

func TestUsersSurviveARestart(t *testing.T) {
	withRig(t, usersOn(), func(t *testing.T, r *rig) {
		for _, req := range []*protocol.Frame{creating("ann"), granting("ann", "Topic:T", "Pub"), granting("ann", "Cluster:*", "Get"), creating("bob"),
			asking(protocol.AuthDeleteUser, &header.UserName{Name: "bob"}, nil)} {
			require.NoError(t, r.do(signedBy("root", req)).Err())
		}
		r.restartOn(r.disk.Crash())
		assert.NoError(t, r.do(signedBy("ann", sending("T", "x"))).Err())
		denied(t, r.do(signedBy("bob", protocol.NewRequest(protocol.GetBrokerConfig, nil, nil))))

		for _, code := range []protocol.Code{protocol.GetBrokerConfig, protocol.AuthListUser} {
			resp := r.do(signedBy("ann", protocol.NewRequest(code, nil, nil)))
			require.NoError(t, resp.Err())
			assert.NotRegexp(t, "(root|inner)-secret", string(resp.Body))
		}

		require.NoError(t, r.Close())
		require.NoError(t, vfs.WriteFile(r.disk, userfile.Path("/store"), []byte(`{"version":1,"users":[{"password":hunter2`)))
		assert.ErrorContains(t, r.start(), "users.json is damaged")
	})
}

func TestUsersMayBeKeptForAProxy(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		assert.ErrorContains(t, r.do(creating("ann")).Err(), "keeps no users")
		r.settings["authenticationMetadataProvider"] = "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
		r.settings["initAuthenticationUser"] = `{"username":"root","password":"root-secret"}`
		r.restartOn(r.disk)
		require.NoError(t, r.do(signedBy("root", creating("ann"))).Err())
		for code := protocol.AuthCreateUser; code <= protocol.AuthListACL; code++ {
			request := func() *protocol.Frame { return asking(code, &header.UserName{Name: "ann"}, nil) }
			forged := with(signedBy("ann", request()), signing.AccessKeyField, "root")
			for _, req := range []*protocol.Frame{request(), signedBy("ann", request()), signedBy("proxy", request()), forged} {
				resp := r.do(req)
				assert.Equal(t, protocol.NoPermission, resp.Code, code.RequestName())
				assert.Contains(t, string(resp.Remark), "need a super user's signature")
			}
		}
		listed := decoded[body.User](t, r.do(signedBy("root", asking(protocol.AuthGetUser, &header.UserName{Name: "ann"}, nil))))
		assert.Equal(t, "ann-secret", listed.Password)
		assert.NotContains(t, string(r.ask(protocol.GetBrokerConfig, nil, nil).Body), "root-secret")
		r.send("T", "unsigned")

		r.settings["userRequestsNeedSuperUser"] = "false"
		r.restartOn(r.disk)
		found := decoded[body.User](t, r.do(signedBy("proxy", asking(protocol.AuthGetUser, &header.UserName{Name: "ann"}, nil))))
		assert.Equal(t, "ann-secret", found.Password)
	})
}

func TestAFailedSaveChangesNoUser(t *testing.T) {
	withRig(t, usersOn(), func(t *testing.T, r *rig) {
		r.disk.Inject(func(crashfs.Op, string) error { return syscall.ENOSPC })
		assert.ErrorContains(t, r.do(signedBy("root", creating("ann"))).Err(), "users.json")
		r.disk.Inject(nil)
		denied(t, r.do(signedBy("ann", protocol.NewRequest(protocol.GetBrokerConfig, nil, nil))))
		assert.NoError(t, r.do(signedBy("root", creating("ann"))).Err())
	})
}

func TestWhiteListsOfCodes(t *testing.T) {
	on := usersOn()
	on["authenticationWhitelist"], on["authorizationWhitelist"] = "21, 310,30", "30,31"
	withRig(t, on, func(t *testing.T, r *rig) {
		require.NoError(t, r.do(signedBy("root", creating("ann"))).Err())
		queue := &header.Queue{Topic: "T"}
		assert.NoError(t, r.ask(protocol.GetAllTopicConfig, nil, nil).Err(), "it needs no policy")
		assert.NoError(t, r.ask(protocol.GetMaxOffset, queue, nil).Err(), "it is on both lists")
		denied(t, r.ask(protocol.GetMinOffset, queue, nil))
		assert.NoError(t, r.do(signedBy("ann", asking(protocol.GetMinOffset, queue, nil))).Err())
		denied(t, r.do(with(sending("T", "x"), "AccessKey", "root")), "a name that is only claimed")
		assert.NoError(t, r.do(signedBy("root", sending("T", "x"))).Err())
	})
}

func TestOnlyRequestsToServersAreSigned(t *testing.T) {
	withRig(t, usersOn(), func(t *testing.T, r *rig) {
		resp, err := r.calls.Call(t.Context(), r.Addr(), protocol.NewRequest(protocol.AuthListUser, nil, nil))
		require.NoError(t, err)
		assert.Len(t, decoded[[]body.User](t, resp), 2)

		beat := body.Heartbeat{ClientID: "c", Producers: []body.ProducerData{{Group: "p"}}}
		require.NoError(t, r.do(signedBy("root", protocol.NewRequest(protocol.Heartbeat, nil, fastjson.Marshal(&beat)))).Err())
		require.NoError(t, r.do(signedBy("root", sending("T", "half", message.PropTransaction, "true", "PGROUP", "p"))).Err())
		assert.False(t, signing.IsSigned(<-r.asked))
	})
}
