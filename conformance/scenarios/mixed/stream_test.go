package mixed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

func TestOnlyTheAcknowledgedCopyCounts(t *testing.T) {
	delivery := func(body, broker string, offset int64) driver.Received {
		return driver.Received{
			Message: driver.Message{Body: []byte(body)},
			Receipt: driver.Receipt{Queue: driver.Queue{Broker: broker}, Offset: offset},
		}
	}
	promised := delivery("one", "a", 7)
	sent := []suite.Sent{{Message: promised.Message, Receipt: promised.Receipt}}

	// A retry's copy must not hide that the broker lost the one it acknowledged.
	others := []driver.Received{delivery("one", "b", 7), delivery("one", "a", 8), delivery("two", "a", 7)}
	require.Empty(t, asAcknowledged(sent, others))
	require.Equal(t, []driver.Received{promised}, asAcknowledged(sent, append(others, promised, promised)))
}
