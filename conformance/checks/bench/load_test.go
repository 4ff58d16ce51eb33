package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func TestTheBenchmarksOwnLoadsAreServed(t *testing.T) {
	servers, err := standalone.Start(standalone.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, servers.Close()) })
	o := load.BaseCase()
	o.Broker, o.Queues, o.Duration, o.Count = servers.BrokerAddr(), 2, 0, 100
	sent, err := load.Run(t.Context(), o)
	require.NoError(t, err)
	assert.NoError(t, popAll(t.Context(), o, "poppers", sent.Acknowledged))

	o.Duration = 200 * time.Millisecond
	query := func(topic string) error {
		request := protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil)
		_, err := repeatRequests(t.Context(), servers.NamesrvAddr(), o, []*protocol.Frame{request})
		return err
	}
	assert.NoError(t, query("TBW102"))
	o.Duration = time.Minute // the first refusal ends it
	assert.ErrorContains(t, query("Missing"), "TOPIC_NOT_EXIST")
}
