package suite

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func TestAJava4BrokerIsRegisteredOnlyOnceItHasHeardSo(t *testing.T) {
	nameServer := &Node{Name: "namesrv-1", host: slowStart{}}
	host := &fakeHost{config: "registerBroker Exception, " + nameServer.Addr() + "\n"}
	broker := &Node{Name: "broker-a", cluster: new(Cluster), host: host, server: oracle.Java{Release: oracle.Release{Version: oracle.Reference4}}}
	assert.ErrorContains(t, broker.heardBack(t.Context(), nameServer), "no answer from namesrv-1")

	host.config += "register broker[0]to name server " + nameServer.Addr() + " OK\n"
	assert.NoError(t, broker.heardBack(t.Context(), nameServer))
}
