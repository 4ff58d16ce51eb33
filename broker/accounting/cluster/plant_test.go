package cluster

// The test of the test: with a safeguard taken out of the servers, some seed must fail.

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var plantName = flag.String("plant", "", "build the servers with the named fault, or with each for \"all\", and pass only if a seed finds it")

// A plant is a fault that the compiler lays over the sources, so the product has no switch for it.
type plant struct {
	name  string
	test  string // the one that must find it
	edits []edit
	// symptom matches the failure that the fault must cause.
	symptom string
}

type edit struct{ file, old, new string }

const lostMessage = "an acknowledged message is lost|a message that was shown is lost|shows .* where .* showed"

const controllerTest, dledgerTest, oneBrokerTest = "TestClusterAccounting", "TestDLedgerAccounting", "TestAccounting"

func plants() []plant {
	return []plant{
		{"metadata", controllerTest, []edit{
			{"broker/internal/remotingapi/dispatch.go", "mirror.GetChanges:  ", "mirror.GetChanges + 100:  "},
			{"broker/internal/role/services.go", "s.Backfill.Lead()", "error(nil)"},
		}, "a change is lost: topic"},
		{"short-log", controllerTest, []edit{
			{"namesrv/controller/internal/election/mark.go", "return (p.restarted ||", "return false && (p.restarted ||"},
		}, lostMessage},
		{"dead-disk", controllerTest, []edit{
			{"broker/internal/ha/fitness.go", "m.Unfit()", "error(nil)"},
		}, "sends have not resumed 15s after the master's disk died"},
		{"lease", controllerTest, []edit{
			{"broker/internal/ha/fence.go", "return time.Until(*m.lease.Load()) > 0", "return true"},
		}, "an acknowledged message is lost"},
		{"visibility", controllerTest, []edit{
			{"broker/internal/ha/insync.go", "case alone:", "case alone || !m.Settings.AllAckInSyncStateSet:"},
		}, "a message that was shown is lost|shows .* where .* showed"},
		{"early-ack", dledgerTest, []edit{
			{"broker/internal/quorum/leader.go", "l.park(wait{end, time.Now().Add(commitTimeout), errNoMajority, done})", "done(nil)"},
		}, "an acknowledged message is lost"},
		{"no-hold-back", dledgerTest, []edit{
			{"broker/internal/quorum/pusher.go", "if !isGoddard {", "if true {"},
		}, "a change is lost"},
		{"no-marker", dledgerTest, []edit{
			{"broker/internal/quorum/metadata.go", "if last == k.change ||", "if true ||"},
		}, "a change is lost"},
		{"follower-sync", dledgerTest, []edit{
			{"broker/internal/quorum/follower.go", "f.sync(f.cfg.Store.End())", "error(nil)"},
			{"store/append.go", "wakeup.Send(s.wakeSync)", "if !s.following.Load() { wakeup.Send(s.wakeSync) }"},
		}, lostMessage},
		{"refill", dledgerTest, []edit{
			{"broker/internal/raft/election.go", "return m.ballot.Refilling &&", "return false &&"},
		}, lostMessage},
		{"queue-ends", dledgerTest, []edit{
			{"broker/internal/mirror/queueends.go", "if end > 0 {", "if end < 0 {"},
		}, "where the queue ended at"},
		{"proxy-ack", controllerTest, []edit{
			{"proxy/internal/grpcapi/send.go", "case err == nil && receipt.Status != protocol.Success:", "case false:"},
		}, "an acknowledged message is lost: a proxy"},
		{"proxy-dead-letter", oneBrokerTest, []edit{
			{"proxy/internal/grpcapi/ack.go", "broker.DeadLetter(ctx, of, h.LogOffset); err != nil", "broker.DeadLetter(ctx, of, h.LogOffset); false && err != nil"},
		}, "the dead letter of .* has not arrived|never consumed"},
		{"proxy-renewal", oneBrokerTest, []edit{
			{"proxy/internal/grpcapi/receive.go", "if r.renews { // before", "if false { // before"},
		}, "although its consumer has held it"},
		{"proxy-release", oneBrokerTest, []edit{
			{"proxy/internal/sessions/sessions.go", "t.cfg.Renewals.Release(s.holder)", ""},
		}, "the pop of .* has not arrived"},
	}
}

// overlay writes the changed sources, and returns the file for go's flag -overlay.
func (p plant) overlay(t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	for _, e := range p.edits {
		path, err := filepath.Abs(filepath.Join("..", "..", "..", e.file))
		require.NoError(t, err)
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), e.old), "%s has changed, so plant %q must too: %q", e.file, p.name, e.old)
		replace[path] = filepath.Join(dir, filepath.Base(path))
		require.NoError(t, os.WriteFile(replace[path], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o644))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(path, text, 0o644))
	return path
}

// TestPlantedFaultsAreFound checks only that each plant fits the sources, unless -plant names it.
func TestPlantedFaultsAreFound(t *testing.T) {
	known := *plantName == "" || *plantName == "all"
	for _, p := range plants() {
		known = known || *plantName == p.name
		t.Run(p.name, func(t *testing.T) {
			overlay := p.overlay(t)
			if *plantName != "all" && *plantName != p.name {
				return
			}
			p.find(t, overlay)
		})
	}
	require.True(t, known, "there is no plant %q", *plantName)
}

// find runs seeds, 50 at a time, until some fail with the plant's symptom.
func (p plant) find(t *testing.T, overlay string) {
	symptom := regexp.MustCompile(`seed \d+, at .*(` + p.symptom + `).*`)
	var output []byte
	dir := "."
	if p.test == oneBrokerTest {
		dir = ".."
	}
	for first := 1; first < 200; first += 50 {
		run := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet", "off", "-count", "1",
			"-run", "^"+p.test+"$", dir, "-seed", strconv.Itoa(first), "-seeds", "50")
		output, _ = run.CombinedOutput() // it is meant to fail
		if failures := symptom.FindAllString(string(output), -1); len(failures) > 0 {
			t.Logf("%d of the first %d seeds found the fault:\n%s", len(failures), first+49, strings.Join(failures, "\n"))
			return
		}
	}
	t.Errorf("no seed found the fault:\n%s", output[max(0, len(output)-2000):])
}
