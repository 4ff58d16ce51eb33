package sessions

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

func TestABurstOfCommandsWaitsOnlyForAClientThatReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := New(Config{}).NewStream()
		large := &messaging.TelemetryCommand{Status: &messaging.Status{Message: strings.Repeat("x", maxUnsentBytes)}}
		require.NoError(t, st.Put(large))
		time.AfterFunc(roomPatience/2, func() { st.Next() })
		require.NoError(t, st.Put(large))

		began := time.Now()
		for range 3 {
			require.ErrorIs(t, st.Put(large), errBacklog)
		}
		require.Equal(t, roomPatience, time.Since(began))
	})
}
