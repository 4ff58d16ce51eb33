package survival

import (
	"bytes"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What a cell can say of acknowledged messages, from best to worst.
type loss int

const (
	keepsAll loss = iota
	losesNewest
	losesSinceBackup
)

// What a cell can say of sends, from best to worst.
type outage int

const (
	goOn outage = iota
	resume
	stopUntilItEnds
	needOperator
)

// An outcome is what a cell says.
type outcome struct {
	loss   loss
	outage outage
}

func (o outcome) String() string {
	return [...]string{"Keeps all.", "Can lose the newest.", "Loses those since the backup."}[o.loss] + " " +
		[...]string{"Sends go on.", "Sends resume.", "Sends stop until it ends.", "Needs an operator."}[o.outage]
}

const (
	// resumeLimit is how soon the page says that sends resume.
	resumeLimit = 30 * time.Second
	// A group is watched for watchTime after a fault. After a partition, a name server needs
	// dropTime more to drop the master that clients still use.
	watchTime, dropTime = time.Minute, 2 * time.Minute
	// The page says that the newest messages are those that no slave had yet, and those
	// that a master acknowledged for up to fenceLimit after it was cut off.
	fenceLimit = 10 * time.Second
)

func TestEachCellSaysWhatHappens(t *testing.T) {
	cells, tested := readTable(t), map[[2]string]bool{}
	for _, m := range modes() {
		for _, row := range rows() {
			place := [2]string{row[0].row, m.column}
			tested[place] = true
			t.Run(m.name+"/"+row[0].name, func(t *testing.T) {
				t.Parallel()
				assert.Equal(t, cells[place], worstOf(t, m, row), "the cell for %q", place)
			})
		}
	}
	for place := range cells {
		assert.True(t, tested[place], "no test has the cell for %q", place)
	}
}

// rows groups the faults by their rows.
func rows() (rows [][]fault) {
	for _, f := range faults() {
		if last := len(rows) - 1; last >= 0 && rows[last][0].row == f.row {
			rows[last] = append(rows[last], f)
		} else {
			rows = append(rows, []fault{f})
		}
	}
	return rows
}

// readTable returns the cells by row and column.
func readTable(t *testing.T) map[[2]string]string {
	page, err := os.ReadFile("../../docs/high-availability.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(string(page), "## What each mode survives\n")
	require.True(t, found, "the page has no such section")
	_, table, _ := strings.Cut(section, "\n|")
	table, _, _ = strings.Cut(table, "\n\n")
	var lines [][]string
	for line := range strings.Lines(table) {
		lines = append(lines, strings.Split(strings.Trim(line, "| \n"), " | "))
	}
	cells := map[[2]string]string{}
	for _, line := range lines[2:] {
		require.Len(t, line, len(lines[0]))
		for i := 1; i < len(line); i++ {
			place := [2]string{line[0], lines[0][i]}
			require.NotContains(t, cells, place)
			cells[place] = line[i]
		}
	}
	return cells
}

// worstOf returns the text of a cell, from a run of each of its faults.
func worstOf(t *testing.T, m mode, row []fault) string {
	row = slices.DeleteFunc(slices.Clone(row), func(f fault) bool { return f.needs != nil && !f.needs(m) })
	if len(row) == 0 {
		return "Does not apply."
	}
	var worst outcome
	for _, f := range row {
		dir, log := storeDir(t), new(bytes.Buffer)
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("the servers' log in %s:\n%s", f.name, log)
			}
		})
		synctest.Test(t, func(t *testing.T) {
			got := observe(startCluster(t, m, dir, slog.New(slog.NewTextHandler(log, nil))), f)
			t.Logf("%s: %v", f.name, got)
			worst = outcome{max(worst.loss, got.loss), max(worst.outage, got.outage)}
		})
	}
	return worst.String()
}

// storeDir returns a directory for the controllers, in memory if that can be had.
func storeDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "goddard-survival-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// observe puts a group through a fault under a steady producer. It gives the group no more
// help than sends need: first none, then an end to the fault, and then an operator.
func observe(c *cluster, f fault) (got outcome) {
	t, p, began := c.t, c.startProducer(), time.Now()
	time.Sleep(10 * time.Second)
	require.True(t, p.flowsSince(began), "sends fail before the fault")

	struck := time.Now()
	end := f.strike(c)
	flowsAfter := func(watch time.Duration) bool {
		settled := time.Now().Add(resumeLimit)
		time.Sleep(watch)
		return p.flowsSince(settled)
	}
	watch := watchTime
	if f.row == partitioned {
		watch += dropTime
	}
	flows := flowsAfter(watch)
	switch {
	case p.flowsSince(struck):
		got.outage = goOn
	case flows:
		got.outage = resume
	default:
		acknowledged, _ := p.since(time.Now().Add(-10 * time.Second))
		require.Empty(t, acknowledged, "sends resumed, but late or not for good")
		got.outage = stopUntilItEnds
	}
	if end != nil {
		end()
	} else if !flows {
		require.False(t, c.mode.isElected(), "sends have stopped for good")
		got.outage = needOperator
		c.promoteSlave()
	}
	require.True(t, flowsAfter(resumeLimit+10*time.Second), "sends fail after the fault")

	p.stop()
	time.Sleep(time.Second)
	acknowledged, failed := p.since(began)
	lost := c.missingFrom(c.routedMaster(), acknowledged)
	t.Logf("%d sends were acknowledged, %d of them are lost, and %d failed: %v", len(acknowledged), len(lost), len(failed), firstError(failed))
	got.loss = c.judge(lost, struck, f)
	return got
}

func firstError(failed []send) error {
	if len(failed) == 0 {
		return nil
	}
	return failed[0].err
}

// judge fails the test if messages are lost that no cell allows to be.
func (c *cluster) judge(lost []send, struck time.Time, f fault) loss {
	if len(lost) == 0 {
		return keepsAll
	}
	first, last := lost[0].ended, lost[len(lost)-1].ended
	require.False(c.t, first.Before(struck), "messages from before the fault are lost")
	if f.row == restored && last.Sub(first) > backupAge-lag {
		onNeither := c.missingFrom(c.slaves[0].addr, lost)
		require.LessOrEqual(c.t, len(onNeither), int(lag/pace)+1, "the slave must keep what it had copied")
		return losesSinceBackup
	}
	require.LessOrEqual(c.t, last.Sub(first), fenceLimit, "more than the newest messages are lost")
	return losesNewest
}
