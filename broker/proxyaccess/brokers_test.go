package proxyaccess

// Brokers that differ, fail or change, and proxies that lack what they need.

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

func TestAProxyThatCannotReadTheUsersNamesTheSetting(t *testing.T) {
	hook := keys{"enableAclRpcHookForClusterMode": "true"}
	for name, on := range map[string]struct{ broker, proxy keys }{
		"no credentials":                   {withACL2(), nil},
		"credentials without the hook":     {withACL2(), signingAs("servers")},
		"an unknown user":                  {withACL2(), join(hook, signingAs("the-unknown"))},
		"no super user":                    {withACL2(), join(hook, signingAs("the-tenant"))},
		"one who is shown no passwords":    {join(keepingUsers(), keys{"authenticationEnabled": "true"}), join(hook, signingAs("the-tenant"))},
		"no credentials for its own check": {keepingUsers(), checking()},
		"no credentials for ACL 1.0":       {withACL1(t, accounts), nil},
		"no admin":                         {withACL1(t, accounts), join(hook, signingAs("the-tenant"))},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				c.startBroker(0, on.broker)
				c.furnish(0, on.broker)
				c.startProxy(on.proxy)
				for _, client := range []*client{c.as(""), c.as("the-tenant"), c.as("operator")} {
					refused(t, client.route("Mine"), "innerClientAuthenticationCredentials")
					refused(t, client.send("Mine"), "enableAclRpcHookForClusterMode=true")
					time.Sleep(catchUp)
				}
				assert.Equal(t, 1, strings.Count(c.log.String(), "the proxy cannot read a broker's users"))
			})
		})
	}
}

func TestAWhiteListedProxyLendsNobodyItsAddress(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.startBroker(0, withACL1(t, accounts+"globalWhiteRemoteAddresses: ["+proxyHost+"]"))
		c.furnish(0, nil)
		c.startProxy(nil)
		refused(t, c.as("").send("Mine"), "is on no white list")
		refused(t, c.as("the-tenant").send("Theirs"), "no PUB permission")
		requireOK(t, c.as("the-tenant").send("Mine"))
	})
}

func TestChecksWithoutUsers(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		require.ErrorContains(t, c.tryBroker(0, nil, checking()), "set initAuthenticationUser")
		c.startProxy(join(lending(), checking()))
		status := c.as("operator").heartbeat("")
		assert.Equal(t, messaging.Code_INTERNAL_SERVER_ERROR, status.Code)
		assert.Contains(t, status.Message, "rocketMQClusterName")
		c.startBroker(0, nil)
		time.Sleep(catchUp)
		c.as("operator").heartbeat("")
		time.Sleep(time.Second)
		refused(t, c.as("operator").heartbeat(""), "this broker keeps no users")
	})
}

// withSecond runs a test that adds a second broker, on a proxy whose first has the topic Open.
func withSecond(t *testing.T, ofFirst, ofProxy keys, test func(*testing.T, *cluster)) {
	t.Run("local", func(t *testing.T) {
		simulate(t, func(t *testing.T, c *cluster) {
			require.NoError(t, c.tryBroker(0, ofFirst, keys{}))
			c.createTopic(0, "Open")
			test(t, c)
		})
	})
	t.Run("cluster", func(t *testing.T) {
		simulate(t, func(t *testing.T, c *cluster) {
			c.startBroker(0, ofFirst)
			c.createTopic(0, "Open")
			c.startProxy(ofProxy)
			test(t, c)
		})
	})
}

func TestOnlySomeBrokersCheck(t *testing.T) {
	withSecond(t, signingAs("servers"), lending(), func(t *testing.T, c *cluster) {
		c.startBroker(1, withACL2())
		c.furnish(1, withACL2())
		refused(t, c.as("").send("Mine"), "has no AccessKey")
		refused(t, c.as("").send("Open"), "has no AccessKey")
		refused(t, c.as("the-tenant").send("Theirs"), "no policy allows it")
		requireOK(t, c.as("the-tenant").send("Mine"))
	})
}

func TestABrokerThatRefusesTheProxyStopsOnlyItsOwnTopics(t *testing.T) {
	withSecond(t, nil, nil, func(t *testing.T, c *cluster) {
		c.startBroker(1, withACL2())
		c.furnish(1, withACL2())
		requireOK(t, c.as("").send("Open"))
		requireOK(t, c.as("").heartbeat("any"))
		refused(t, c.as("the-tenant").send("Mine"), "innerClientAuthenticationCredentials")
	})
}

// The proxy has just looked at the brokers, and found that none checks.
func TestABrokerThatBeginsToCheckIsNeverLentTo(t *testing.T) {
	for name, restarts := range map[string]bool{"it joins": false, "it restarts": true} {
		t.Run(name, func(t *testing.T) {
			withSecond(t, signingAs("servers"), lending(), func(t *testing.T, c *cluster) {
				anyone := c.as("")
				if restarts {
					c.startBroker(1, keepingUsers())
					c.furnish(1, keepingUsers())
					requireOK(t, anyone.send("Mine"))
				}
				requireOK(t, anyone.send("Open"))
				c.startBroker(1, withACL2())
				if !restarts {
					c.furnish(1, withACL2())
				}
				for range 30 {
					assert.NotEqual(t, messaging.Code_OK, anyone.send("Mine").Code)
					time.Sleep(100 * time.Millisecond)
				}
				refused(t, anyone.send("Mine"), "has no AccessKey")
				requireOK(t, c.as("the-tenant").send("Mine"))

				c.startBroker(1, keepingUsers())
				time.Sleep(catchUp)
				requireOK(t, anyone.send("Mine"), "and when it ceases to check, so does the proxy")
			})
		})
	}
}

func TestEachBrokersUsersCountForItsTopics(t *testing.T) {
	withSecond(t, withACL2(), lending(), func(t *testing.T, c *cluster) {
		c.furnish(0, withACL2())
		c.startBroker(1, withACL2())
		c.createTopic(1, "MineToo")
		c.grant(0, "the-tenant", "Allow", "Topic:Mine* Pub")
		tenant := c.as("the-tenant")
		requireOK(t, tenant.send("Mine"), "a broker without users stops no other's topic")
		requireOK(t, tenant.heartbeat("mine"))
		refused(t, tenant.send("MineToo"), "on the broker broker-b: access denied: there is no user")
		refused(t, tenant.send("MineMissing"), "on the broker broker-b")

		c.createUser(1, "the-tenant", "Topic:MineToo Pub", "Topic:Theirs Pub")
		time.Sleep(catchUp)
		requireOK(t, tenant.send("MineToo"))
		requireOK(t, tenant.send("Mine"))
		refused(t, tenant.send("Theirs"), "no policy allows it", "rights on one broker open nothing on another")
		refused(t, tenant.heartbeat("mine"), "on the broker broker-b")
	})
}

func TestUsersOutliveTheirBrokerForAMinute(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.startBroker(0, withACL2())
		c.furnish(0, withACL2())
		c.startProxy(lending())
		tenant, anyone := c.as("the-tenant"), c.as("")
		requireOK(t, tenant.heartbeat("mine"))
		resume := c.processes[c.brokers[0]].Pause()
		time.Sleep(50 * time.Second)
		requireOK(t, tenant.heartbeat("mine"))
		for range 30 { // in which the name server forgets the broker
			time.Sleep(10 * time.Second)
			assert.Contains(t, tenant.heartbeat("mine").Message, "has not listed its users for over 1m0s")
			refused(t, anyone.heartbeat("mine"), "has no AccessKey")
		}
		resume()
		time.Sleep(catchUp)
		requireOK(t, tenant.heartbeat("mine"))
	})
}

func TestADeadBrokerDelaysAndRefusesNobodyElse(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.startBroker(0, withACL2())
		c.startBroker(1, withACL2())
		c.furnish(0, withACL2())
		c.createUser(1, "the-tenant", "Group:mine Sub")
		c.startProxy(lending())
		tenant := c.as("the-tenant")
		requireOK(t, tenant.send("Mine"))
		defer c.processes[c.brokers[1]].Pause()()
		var waited time.Duration
		for range 30 {
			time.Sleep(11 * time.Second)
			began := time.Now()
			requireOK(t, tenant.send("Mine"))
			waited += time.Since(began)
		}
		assert.LessOrEqual(t, waited, time.Second)
	})
}

func TestANameServerThatKnowsNobodyOpensNothing(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.startBroker(0, join(withACL2(), keys{"registerNameServerPeriod": "60000"}))
		c.furnish(0, withACL2())
		c.startProxy(lending())
		anyone := c.as("")
		requireOK(t, c.as("the-tenant").send("Mine"))
		c.halt(nameServer)
		c.startNameServer()
		for range 90 {
			refused(t, anyone.send("Mine"), "has no AccessKey")
			time.Sleep(time.Second)
		}
	})
}

func TestAProxyThatLosesItsOwnRightsRefusesEveryone(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.startBroker(0, withACL2())
		c.furnish(0, withACL2())
		c.startBroker(1, nil)
		c.startProxy(lending())
		requireOK(t, c.as("the-tenant").send("Mine"))
		c.grant(0, "servers", "Allow", "Topic:* Pub,Sub") // which its connection is still good for
		c.updateUser(0, body.User{Name: "servers", Type: "Normal"})
		time.Sleep(catchUp)
		refused(t, c.as("").send("Mine"), "innerClientAuthenticationCredentials")
		refused(t, c.as("the-tenant").send("Mine"), "innerClientAuthenticationCredentials")
	})
}

// A receive waits out a restart, and so outlasts the check that admitted it.
func TestAWaitingReceiveIsCheckedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.startBroker(0, keepingUsers())
		c.furnish(0, keepingUsers())
		c.startProxy(lending())
		anyone, operator := c.as("").with(func(c *client) { c.wait = 20 * time.Second }), c.as("operator")
		requireOK(t, operator.ack("Theirs", "theirs", operator.handle("Theirs", "theirs")))
		answered := make(chan *messaging.Status)
		go func() {
			status, _ := anyone.receive("Theirs", "theirs", false)
			answered <- status
		}()
		time.Sleep(time.Second)
		c.startBroker(0, withACL2())
		time.Sleep(catchUp)
		operator.store("Theirs", messaging.MessageType_NORMAL)
		refused(t, <-answered, "has no AccessKey")
	})
}
