package cache

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

func TestAValueAges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := New[int](t.Context())
		var fetches int
		var failure error
		get := func() (int, error) {
			defer synctest.Wait()
			return table.Get(t.Context(), "name", func(context.Context, string) (int, error) {
				fetches++
				return fetches, failure
			})
		}
		expect := func(want int, why string) {
			got, err := get()
			require.NoError(t, err)
			require.Equal(t, want, got, why)
		}
		expect(1, "the first")
		expect(1, "fresh")
		time.Sleep(fresh)
		expect(1, "used while the next is fetched")
		expect(2, "which is then fresh")
		time.Sleep(stale)
		expect(3, "a stale one is not used")
		table.Doubt("name")
		expect(4, "nor one in doubt")

		failure = errors.New("unreachable")
		time.Sleep(time.Hour)
		expect(4, "unless there is no other")

		failure = protocol.Errorf(protocol.TopicNotExist, "gone")
		time.Sleep(stale)
		_, err := get()
		require.ErrorIs(t, err, failure)
		_, known := table.Last("name")
		require.False(t, known)
	})
}

func TestAServerThatHangsCostsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := New[int](t.Context())
		_, err := table.Get(t.Context(), "name", func(context.Context, string) (int, error) { return 1, nil })
		require.NoError(t, err)
		time.Sleep(stale)
		began := time.Now()
		got, err := table.Get(t.Context(), "name", func(ctx context.Context, _ string) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		require.NoError(t, err)
		require.Equal(t, 1, got)
		require.Equal(t, stalePatience, time.Since(began))
	})
}

func TestTheTableIsLimited(t *testing.T) {
	table := New[int](t.Context())
	for i := range MaxEntries + 10 {
		_, err := table.refresh(strconv.Itoa(i), func(context.Context, string) (int, error) { return i, nil })
		require.NoError(t, err)
	}
	require.Len(t, table.entries, MaxEntries)
}
