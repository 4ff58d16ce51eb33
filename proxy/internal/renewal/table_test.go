package renewal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

var errDown = errors.New("the broker is down")

// brokers is what the table's brokers know: the one handle that is good for each message.
type brokers struct {
	mu      sync.Mutex
	current map[identity]messaging.Handle
	changes []change
	// stale counts the changes that named a replaced or expired handle. Each is a second delivery.
	stale int
	skew  time.Duration
	// before runs at the start of each change, and may fail it.
	before func(ctx context.Context, m Message) error
}

type change struct {
	offset    int64
	invisible time.Duration
	suspend   bool
}

func newBrokers() *brokers { return &brokers{current: map[identity]messaging.Handle{}} }

func (b *brokers) now() time.Time { return time.Now().Add(b.skew) }

func (b *brokers) pop(broker string, offset int64) Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	m := Message{"G", "T", messaging.Handle{Broker: broker, Offset: offset, LogOffset: 100 * offset, PopTime: b.now().UnixMilli(), InvisibleMillis: 60_000}}
	b.current[m.identity()] = m.Handle
	return m
}

func (b *brokers) popMany(broker string, from, count int64) (messages []Message) {
	for i := range count {
		messages = append(messages, b.pop(broker, from+i))
	}
	return messages
}

func (b *brokers) setBefore(before func(context.Context, Message) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.before = before
}

func (b *brokers) change(ctx context.Context, m Message, invisible time.Duration, suspend bool) (messaging.Handle, error) {
	b.mu.Lock()
	before := b.before
	b.mu.Unlock()
	if before != nil {
		if err := before(ctx, m); err != nil {
			return messaging.Handle{}, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.isGood(m) {
		b.stale++
	}
	b.changes = append(b.changes, change{m.Handle.Offset, invisible, suspend})
	next := m.Handle
	next.PopTime, next.InvisibleMillis = b.now().UnixMilli(), invisible.Milliseconds()
	b.current[m.identity()] = next
	return next, nil
}

func (b *brokers) isGood(m Message) bool {
	return b.current[m.identity()] == m.Handle && b.now().Before(m.Handle.Expiry())
}

func (b *brokers) ack(table *Table, m Message) error {
	return table.Settle(m, func(newest messaging.Handle) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.isGood(Message{m.Group, m.Topic, newest}) {
			return fmt.Errorf("the handle %s is not good", newest)
		}
		delete(b.current, m.identity())
		return nil
	})
}

func (b *brokers) seen() []change {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changes
}

func open(t *testing.T, b *brokers, cfg Config) *Table {
	cfg.Change = b.change
	table, err := Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = table.Close() })
	return table
}

func run(t *testing.T, test func(t *testing.T, b *brokers, table *Table)) {
	synctest.Test(t, func(t *testing.T) {
		b := newBrokers()
		test(t, b, open(t, b, Config{}))
		synctest.Wait()
		assert.Zero(t, b.stale, "changes with a handle that was no longer good")
	})
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func hang(ctx context.Context, _ Message) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRenewalsStepUpAndEndAfterThreeHours(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		first, second := b.pop("a", 1), b.pop("a", 2)
		table.Hold("c", []Message{first, second})
		sleep(50*time.Second - time.Millisecond)
		assert.Empty(t, b.seen())
		sleep(time.Millisecond)
		assert.Len(t, b.seen(), 2)

		sleep(3*time.Hour - 51*time.Second)
		var steps []time.Duration
		for _, c := range b.seen() {
			assert.False(t, c.suspend)
			if c.offset == 1 {
				steps = append(steps, c.invisible)
			}
		}
		const m = time.Minute
		assert.Equal(t, []time.Duration{m, 3 * m, 5 * m, 10 * m, 30 * m, 60 * m, 60 * m, 11*m + 20*time.Second}, steps)
		require.NoError(t, b.ack(table, first))
		sleep(time.Second)
		assert.Zero(t, table.Len())
		assert.Error(t, b.ack(table, second))
	})
}

func TestASettledMessageIsNotRenewed(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		m := b.pop("a", 1)
		table.Hold("c", []Message{m})
		assert.Equal(t, []string{"c"}, table.Clients())
		require.NoError(t, b.ack(table, m))
		require.NoError(t, b.ack(table, b.pop("a", 2)), "a message that is not held is settled by its own handle")
		sleep(time.Hour)
		assert.Empty(t, b.seen())
		assert.Empty(t, table.Clients())
	})
}

func TestAFailedAckCanBeRepeatedWithTheFirstHandle(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		m := b.pop("a", 1)
		table.Hold("c", []Message{m})
		sleep(99 * time.Second)
		err := table.Settle(m, func(messaging.Handle) error {
			time.Sleep(3 * time.Second) // past the time of the second renewal
			assert.Len(t, b.seen(), 1)
			return errDown
		})
		require.ErrorIs(t, err, errDown)
		assert.Panics(t, func() { _ = table.Settle(m, func(messaging.Handle) error { panic("op") }) })
		sleep(time.Hour)
		require.NoError(t, b.ack(table, m))
	})
}

func TestSettleWaitsForARenewalUnderWay(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		b.setBefore(func(context.Context, Message) error { time.Sleep(2 * time.Second); return nil })
		m := b.pop("a", 1)
		table.Hold("c", []Message{m})
		sleep(51 * time.Second)
		began := time.Now()
		require.NoError(t, b.ack(table, m))
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestAFailedRenewalIsRepeatedUntilTheHandleExpires(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		restarts, dies := b.pop("restarts", 1), b.pop("dies", 2)
		back, tries := time.Now().Add(58*time.Second), 0
		b.setBefore(func(_ context.Context, m Message) error {
			if m.Handle.Broker == "dies" {
				tries++
				return errDown
			}
			if time.Now().Before(back) {
				return errDown
			}
			return nil
		})
		table.Hold("c", []Message{restarts, dies})
		sleep(time.Minute)
		assert.Equal(t, 1, table.Len())
		sleep(time.Hour)
		assert.Equal(t, 12, tries)
		require.NoError(t, b.ack(table, restarts))
	})
}

func TestADeadBrokerDelaysNoOther(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		var mu sync.Mutex
		calls, most := 0, 0
		b.setBefore(func(ctx context.Context, m Message) error {
			if m.Handle.Broker != "dead" {
				return nil
			}
			mu.Lock()
			calls++
			most = max(most, calls)
			mu.Unlock()
			defer func() { mu.Lock(); calls--; mu.Unlock() }()
			return hang(ctx, m)
		})
		table.Hold("c", b.popMany("dead", 0, 3000))
		sleep(time.Second)
		table.Hold("c", b.popMany("alive", 0, 3000))
		sleep(50 * time.Second)
		assert.Len(t, b.seen(), 3000)
		sleep(10 * time.Second)
		assert.Equal(t, workersPerBroker, most)
		assert.Equal(t, 3000, table.Len())
	})
}

func TestReleasesWaitBehindRenewalsThatExpireSooner(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		table.Hold("gone", b.popMany("a", 0, 1000))
		sleep(30 * time.Minute)
		m := b.pop("a", 1000)
		table.Hold("c", []Message{m})
		sleep(49 * time.Second)
		b.setBefore(func(context.Context, Message) error { time.Sleep(time.Second); return nil })
		table.Release("gone") // which takes 32 s
		sleep(time.Minute)
		require.NoError(t, b.ack(table, m))
	})
}

func TestReleaseReturnsOnlyThatClientsMessages(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		table.Hold("gone", b.popMany("a", 1, 1))
		table.Hold("stays", b.popMany("a", 2, 1))
		sleep(time.Hour)
		before := len(b.seen())
		b.setBefore(func(context.Context, Message) error { return errDown })
		table.Release("gone")
		table.Release("unknown")
		assert.Equal(t, []string{"stays"}, table.Clients())
		sleep(time.Minute)
		b.setBefore(nil)
		sleep(lastReleaseRetry)
		assert.Equal(t, []change{{1, time.Second, true}}, b.seen()[before:])
		assert.Equal(t, 1, table.Len())
	})
}

func TestAReleaseFollowsARenewalUnderWay(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		b.setBefore(func(context.Context, Message) error { time.Sleep(2 * time.Second); return nil })
		table.Hold("c", b.popMany("a", 1, 1))
		sleep(51 * time.Second)
		table.Release("c")
		sleep(3 * time.Second)
		assert.Equal(t, []change{{1, time.Minute, false}, {1, time.Second, true}}, b.seen())
		assert.Zero(t, table.Len())
	})
}

func TestANewDeliveryReplacesTheOld(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		old := b.pop("a", 1)
		table.Hold("first", []Message{old})
		sleep(5 * time.Second)
		again := b.pop("a", 1)
		table.Hold("second", []Message{again})
		assert.Equal(t, []string{"second"}, table.Clients())
		sleep(time.Hour)
		require.Error(t, b.ack(table, old), "the old handle must not stand for the new")
		require.NoError(t, b.ack(table, again))
	})
}

func TestMessagesThatDifferInOnePartAreHeldApart(t *testing.T) {
	run(t, func(t *testing.T, b *brokers, table *Table) {
		messages := b.popMany("a", 1, 1)
		for _, edit := range []func(*Message){
			func(m *Message) { m.Group = "other" },
			func(m *Message) { m.Topic = "other" },
			func(m *Message) { m.Handle.Broker = "other" },
			func(m *Message) { m.Handle.Queue++ },
			func(m *Message) { m.Handle.Offset++ },
			func(m *Message) { m.Handle.RetryTopic++ },
		} {
			m := messages[0]
			edit(&m)
			messages = append(messages, m)
		}
		table.Hold("c", messages)
		assert.Equal(t, len(messages), table.Len())
	})
}

func TestABrokersClockDoesNotMatter(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, -30 * time.Second, time.Hour} {
		run(t, func(t *testing.T, b *brokers, table *Table) {
			b.skew = skew
			m := b.pop("a", 1)
			table.Hold("c", []Message{m})
			sleep(15 * time.Minute)
			assert.Len(t, b.seen(), 4)
			require.NoError(t, b.ack(table, m))
		})
	}
}

func TestAnOrderedMessageThatIsAcknowledgedIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, err := Open(Config{Change: func(_ context.Context, m Message, _ time.Duration, _ bool) (messaging.Handle, error) {
			return messaging.Handle{Broker: m.Handle.Broker}, nil
		}})
		require.NoError(t, err)
		table.Hold("c", newBrokers().popMany("a", 1, 1))
		sleep(50 * time.Second)
		assert.Zero(t, table.Len())
		require.NoError(t, table.Close())
	})
}

func TestRenewalsPauseWhateverTheSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBrokers()
		open(t, b, Config{Ahead: 24 * time.Hour}).Hold("c", b.popMany("a", 1, 1))
		sleep(time.Minute)
		assert.Len(t, b.seen(), 2)
	})
}

func TestTheLimits(t *testing.T) {
	run(t, func(t *testing.T, _ *brokers, table *Table) {
		messages := make([]Message, MaxPerClient+1)
		for client := range MaxHeld / MaxPerClient {
			name := fmt.Sprint(client)
			for i := range messages {
				messages[i].Handle = messaging.Handle{Queue: int32(client), Offset: int64(i), InvisibleMillis: 60_000, PopTime: time.Now().UnixMilli()}
			}
			require.Equal(t, MaxPerClient, table.Room(name))
			table.Hold(name, messages)
			require.Zero(t, table.Room(name))
		}
		assert.Equal(t, MaxHeld, table.Len())
		assert.Zero(t, table.Room("new"))
		require.NoError(t, table.Settle(messages[0], func(messaging.Handle) error { return nil }))
		assert.Equal(t, 1, table.Room("new"))
	})
}

// Clients work for random times against brokers that are slow and sometimes fail.
func TestEveryMessageIsSettledByItsFirstHandle(t *testing.T) {
	for seed := range uint64(5) {
		run(t, func(t *testing.T, b *brokers, table *Table) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(d time.Duration) time.Duration {
				mu.Lock()
				defer mu.Unlock()
				return time.Duration(random.Int64N(d.Milliseconds())) * time.Millisecond
			}
			failed := map[messaging.Handle]bool{}
			b.setBefore(func(_ context.Context, m Message) error {
				time.Sleep(upTo(time.Second))
				mu.Lock()
				defer mu.Unlock()
				if failed[m.Handle] || random.IntN(3) > 0 {
					return nil
				}
				failed[m.Handle] = true
				return errDown
			})
			var clients sync.WaitGroup
			for i := range int64(300) {
				clients.Go(func() {
					time.Sleep(upTo(time.Minute))
					m := b.pop(fmt.Sprint("broker-", i%3), i)
					table.Hold(fmt.Sprint(i%7), []Message{m})
					time.Sleep(50*time.Second + upTo(2*time.Second))
					_ = table.Settle(m, func(messaging.Handle) error { time.Sleep(upTo(time.Second)); return errDown })
					time.Sleep(upTo(20 * time.Minute))
					assert.NoError(t, b.ack(table, m), "seed %d", seed)
				})
			}
			clients.Wait()
			assert.Zero(t, table.Len())
			assert.Empty(t, table.Clients())
		})
	}
}

func BenchmarkHoldAndSettle(b *testing.B) {
	for _, held := range []int64{0, 100_000} {
		b.Run(fmt.Sprint(held, " held"), func(b *testing.B) {
			source := newBrokers()
			table, err := Open(Config{Change: source.change})
			require.NoError(b, err)
			for i := range held / 1000 {
				table.Hold(fmt.Sprint(i), source.popMany("other", 1000*i, 1000))
			}
			batch := source.popMany("a", 0, 32)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%len(batch) == 0 {
					table.Hold("c", batch)
				}
				_ = table.Settle(batch[i%len(batch)], func(messaging.Handle) error { return nil })
			}
			require.NoError(b, table.Close())
		})
	}
}
