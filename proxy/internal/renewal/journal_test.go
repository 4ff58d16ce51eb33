package renewal

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const path = "/store/goddard/renewals"

func runOnDisk(t *testing.T, test func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table)) {
	synctest.Test(t, func(t *testing.T) {
		b, disk := newBrokers(), crashfs.New(1)
		test(t, b, disk, open(t, b, Config{FS: disk, Path: path}))
	})
}

// kill returns the table that a start after kill -9 would have.
func kill(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) *Table {
	synctest.Wait()
	left := disk.Kill()
	_ = table.Close()
	return open(t, b, Config{FS: left, Path: path})
}

func TestPromptMessagesNeverTouchTheDisk(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		disk.Inject(func(op crashfs.Op, name string) error { t.Error(op, name); return nil })
		for i := range int64(100) {
			m := b.pop("a", i)
			table.Hold("c", []Message{m})
			sleep(saveAfter - time.Millisecond)
			require.NoError(t, b.ack(table, m))
		}
		require.NoError(t, table.Close())
	})
}

func TestTheTableSurvivesAKill(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		renewed, acked, released := b.pop("a", 1), b.pop("a", 2), b.pop("a", 3)
		table.Hold("c", []Message{renewed, acked})
		table.Hold("gone", []Message{released})
		sleep(5 * time.Minute)
		waiting := b.pop("a", 4)
		table.Hold("d", []Message{waiting})
		sleep(saveAfter)
		require.NoError(t, b.ack(table, acked))
		table.Release("gone")

		table = kill(t, b, disk, table)
		assert.Equal(t, 2, table.Len())
		assert.Equal(t, []string{"c", "d"}, table.Clients())
		before := len(b.seen())
		sleep(5 * time.Minute)
		assert.Contains(t, b.seen()[before:], change{1, 10 * time.Minute, false}, "the steps go on where they were")
		sleep(3*time.Hour - 10*time.Minute)
		assert.Error(t, b.ack(table, renewed), "the three hours began before the restart")
		assert.NoError(t, b.ack(table, waiting))
		assert.Zero(t, b.stale)
	})
}

func TestCloseSavesEverythingAndReleasesNothing(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		b.setBefore(func(ctx context.Context, m Message) error {
			if m.Handle.Broker == "dead" {
				return hang(ctx, m)
			}
			time.Sleep(time.Second)
			return nil
		})
		messages := []Message{b.pop("slow", 1), b.pop("dead", 2)}
		table.Hold("c", messages)
		sleep(50 * time.Second)
		messages = append(messages, b.pop("slow", 3))
		table.Hold("c", messages[2:])
		began := time.Now()
		require.NoError(t, table.Close())
		assert.Equal(t, closeGrace, time.Since(began))
		assert.Equal(t, []change{{1, time.Minute, false}}, b.seen())

		b.setBefore(nil)
		disk = disk.Crash()
		table = open(t, b, Config{FS: disk, Path: path})
		sleep(time.Hour)
		for _, m := range messages {
			require.NoError(t, b.ack(table, m))
		}
		require.NoError(t, table.Close())
		_, err := disk.Open(path)
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.Zero(t, b.stale)
	})
}

func TestAbandonedMessagesReturnWhenTheirHandlesExpire(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		table.Hold("c", b.popMany("a", 1, 1))
		sleep(time.Second)
		late, latest := b.popMany("a", 2, 2), b.popMany("a", 4, 1)
		table.Hold("c", late)
		sleep(saveAfter)
		table.Hold("c", latest)
		table.Abandon(late)
		table.Abandon(latest)
		require.NoError(t, b.ack(table, late[0]))
		sleep(saveAfter)
		restarted := open(t, b, Config{FS: disk.Kill(), Path: path})
		assert.Equal(t, 1, restarted.Len())
		require.NoError(t, restarted.Close())
		sleep(time.Minute)
		assert.Equal(t, []change{{1, time.Minute, false}}, b.seen())
		assert.Equal(t, 1, table.Len())
	})
}

func TestOpenDropsWhatHasExpired(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		table.Hold("early", b.popMany("a", 1, 1))
		sleep(30 * time.Second)
		table.Hold("late", b.popMany("a", 2, 1))
		require.NoError(t, table.Close())
		sleep(30 * time.Second)
		assert.Equal(t, []string{"late"}, open(t, b, Config{FS: disk, Path: path}).Clients())
	})
}

func TestTheJournalIsCompacted(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		long := b.pop("b", 0)
		table.Hold("c", []Message{long})
		largest := 0
		for round := range int64(40) {
			messages := b.popMany("a", 500*round, 500)
			table.Hold("c", messages)
			sleep(saveAfter)
			for _, m := range messages {
				require.NoError(t, b.ack(table, m))
			}
			synctest.Wait()
			data, err := vfs.ReadFile(disk, path)
			require.NoError(t, err)
			largest = max(largest, len(data))
		}
		assert.Less(t, largest, 100*slack, "of about 2.5 MB that were written")
		table = kill(t, b, disk, table)
		assert.Equal(t, 1, table.Len())
		require.NoError(t, b.ack(table, long))
	})
}

func TestAPowerLossLeavesOnlyHandlesThatBrokersGave(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		var images []*crashfs.FS
		disk.Inject(func(crashfs.Op, string) error { images = append(images, disk.Crash(), disk.Crash()); return nil })
		messages := b.popMany("a", 0, 40)
		start := time.Now().UnixMilli()
		table.Hold("c", messages)
		sleep(5 * time.Minute)
		require.NoError(t, table.Close())
		found := 0
		for _, image := range images {
			data, _ := vfs.ReadFile(image, path)
			records, _ := readJournal(bytes.NewReader(data))
			for _, r := range records {
				found++
				require.Equal(t, messages[r.Handle.Offset], r.Message)
				require.Equal(t, []int64{0, 50_000, 100_000, 270_000}[r.renewals], r.newest.PopTime-start)
			}
		}
		assert.NotZero(t, found)
	})
}

func TestABadFileCostsOnlyWhatItHeld(t *testing.T) {
	for name, test := range map[string]struct {
		damage func([]byte) []byte
		kept   int
		logged string
	}{
		"cut off":      {func(b []byte) []byte { return b[:len(b)-1] }, 2, "cut off"},
		"changed":      {func(b []byte) []byte { b[len(b)-1]++; return b }, 2, "checksum"},
		"zeros follow": {func(b []byte) []byte { return append(b, make([]byte, 512)...) }, 3, "0 bytes long"},
		"empty":        {func([]byte) []byte { return nil }, 0, "not a journal"},
		"later format": {func(b []byte) []byte { return bytes.Replace(b, []byte("1\n"), []byte("2\n"), 1) }, 0, "format 1"},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
				table.Hold("c", b.popMany("a", 0, 3))
				require.NoError(t, table.Close())
				data, err := vfs.ReadFile(disk, path)
				require.NoError(t, err)
				require.NoError(t, vfs.WriteFile(disk, path, test.damage(data)))

				var log strings.Builder
				table = open(t, b, Config{FS: disk, Path: path, Log: slog.New(slog.NewTextHandler(&log, nil))})
				assert.Equal(t, test.kept, table.Len())
				assert.Contains(t, log.String(), test.logged)
				assert.Contains(t, log.String(), path)
				table.Hold("c", b.popMany("a", 3, 1))
				sleep(saveAfter)
				assert.Equal(t, test.kept+1, kill(t, b, disk, table).Len())
			})
		})
	}
}

func TestAFailingDiskStopsNoRenewal(t *testing.T) {
	for _, failing := range []crashfs.Op{crashfs.OpCreate, crashfs.OpWrite, crashfs.OpSync, crashfs.OpRename} {
		runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
			var full atomic.Bool
			disk.Inject(func(op crashfs.Op, _ string) error {
				if op == failing && full.Load() {
					return syscall.ENOSPC
				}
				return nil
			})
			messages := b.popMany("a", 0, 20)
			table.Hold("c", messages)
			for range 2 { // before there is a file, and with one
				full.Store(true)
				sleep(4 * time.Minute)
				require.NoError(t, b.ack(table, messages[0]))
				messages = messages[1:]
				full.Store(false)
				sleep(saveRetry)
			}
			full.Store(true)
			left := disk.Kill()
			require.ErrorIs(t, table.Close(), syscall.ENOSPC)
			table = open(t, b, Config{FS: left, Path: path})
			assert.Equal(t, len(messages), table.Len())
			for _, m := range messages {
				require.NoError(t, b.ack(table, m))
			}
		})
	}
}

func TestAStalledDiskDelaysNothingAndQueuesNothing(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		resume := make(chan struct{})
		disk.Inject(func(crashfs.Op, string) error { <-resume; return nil })
		for i := range int64(50) {
			m := b.pop("a", i)
			table.Hold("c", []Message{m})
			sleep(2 * time.Minute)
			require.NoError(t, b.ack(table, m))
		}
		assert.Len(t, table.unsaved, 1, "only the end of the one that is being written")
		close(resume)
		assert.Zero(t, kill(t, b, disk, table).Len())
	})
}

func TestARecordTooLongToReadBackHidesNoOthers(t *testing.T) {
	runOnDisk(t, func(t *testing.T, b *brokers, disk *crashfs.FS, table *Table) {
		table.Hold(strings.Repeat("c", maxPayload), b.popMany("a", 1, 1))
		sleep(saveAfter)
		table.Hold("d", b.popMany("a", 2, 1))
		sleep(saveAfter)
		assert.Equal(t, []string{"d"}, kill(t, b, disk, table).Clients())
	})
}

func FuzzJournal(f *testing.F) {
	h := messaging.Handle{PopTime: 1, InvisibleMillis: 2, Broker: "a", Offset: 3}
	r := &record{Message: Message{"G", "T", h}, id: 1, client: "c", newest: h, since: time.UnixMilli(5), expires: time.UnixMilli(6)}
	frame := appendFrame(nil, r, false)
	f.Add(frame[frameHeader:])
	f.Add(appendFrame(frame, r, true))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _ := readJournal(strings.NewReader(journalHeader + string(data)))
		// A checksum keeps the fuzzer from the payload, so the data is read as one too.
		live := map[uint64]*record{}
		_ = applyPayload(data[:min(len(data), maxPayload/2)], live)
		for _, r := range live {
			records = append(records, r)
		}
		for _, r := range records {
			again, err := readJournal(bytes.NewReader(appendFrame([]byte(journalHeader), r, false)))
			require.NoError(t, err)
			require.Equal(t, []*record{r}, again)
		}
	})
}
