// Package downgrade knows whether a store can go back to RocketMQ 4.x: whether it
// came from there, and which features of 5.x it has been used for.
//
// Most uses show in the store's own files. But deleting a topic removes its queues
// and not its records, so a broker also notes each first use in goddard/wayback.json.
package downgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	iofs "io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

// A Feature is something that leaves in a store what 4.x does not understand.
type Feature string

// The features.
const (
	LongTopics Feature = "long topic names"
	Timers     Feature = "timer messages"
	Pop        Feature = "POP"
)

func features() []Feature { return []Feature{LongTopics, Timers, Pop} }

// Effect says what 4.x makes of a store in which the feature has been used.
func (f Feature) Effect() string {
	switch f {
	case LongTopics:
		return "4.x takes a record of a topic with over 127 characters for damage, and may drop the log from there on"
	case Timers:
		return "4.x starts, but never delivers the timer messages that are still waiting"
	case Pop:
		return "4.x starts, but serves no POP consumer, and never brings back the popped messages that are unacknowledged"
	}
	return ""
}

// featureOf returns the feature that a message in a topic shows, if any.
func featureOf(topic string) (Feature, bool) {
	switch {
	case len(topic) > message.MaxTopicV1:
		return LongTopics, true
	case topic == "rmq_sys_wheel_timer":
		return Timers, true
	case strings.HasPrefix(topic, "rmq_sys_REVIVE_LOG_"):
		return Pop, true
	}
	return "", false
}

// A Use is a feature that a store has been used for.
type Use struct {
	Feature Feature `json:"feature"`
	// Since is when a broker first noted it, and zero if only the files show it.
	Since  time.Time `json:"since,omitzero"`
	Effect string    `json:"effect"`
}

// A Report says whether a store can go back to 4.x.
type Report struct {
	// From4 is set if 4.x has served the store, and 5.x has not.
	From4 bool `json:"from4"`
	// Uses is empty if 4.x can serve all that the store holds.
	Uses []Use `json:"uses"`
}

// Add notes a topic that is known to have messages. Inspect sees only those whose
// queues have files, which a running broker writes late.
func (r *Report) Add(topic string) {
	if feature, ok := featureOf(topic); ok && !slices.ContainsFunc(r.Uses, func(u Use) bool { return u.Feature == feature }) {
		r.Uses = append(r.Uses, Use{Feature: feature, Effect: feature.Effect()})
	}
}

const noteVersion = 1

// notes is the file. Only a store from 4.x has one.
type notes struct {
	Version  int
	FirstUse map[Feature]time.Time
}

func notesPath(root string) string { return filepath.Join(root, "goddard", "wayback.json") }

// Inspect only reads, and takes no lock, so it is safe beside a running broker.
func Inspect(fs vfs.FS, root string) (Report, error) {
	r := reader{fs: fs, root: root}
	from4, uses := r.from4(), r.uses()
	return Report{from4, uses}, r.err
}

func (r *reader) from4() bool {
	_, noted := r.notes()
	return !r.servedBy5() && (noted || r.savedBy4())
}

func (r *reader) uses() []Use {
	noted, _ := r.notes()
	uses := []Use{}
	seen := map[Feature]bool{Pop: r.hasPopFiles()}
	for _, topic := range r.list("consumequeue") {
		if feature, ok := featureOf(topic.Name); ok && topic.Dir {
			seen[feature] = true
		}
	}
	for _, feature := range features() {
		if since, ok := noted.FirstUse[feature]; ok || seen[feature] {
			uses = append(uses, Use{feature, since, feature.Effect()})
		}
	}
	return uses
}

// reader takes what is missing for empty, and remembers any other failure.
type reader struct {
	fs   vfs.FS
	root string
	err  error
}

func (r *reader) check(err error) {
	if r.err == nil && !errors.Is(err, iofs.ErrNotExist) {
		r.err = err
	}
}

func (r *reader) list(dir string) []vfs.Entry {
	entries, err := r.fs.List(filepath.Join(r.root, dir))
	r.check(err)
	return entries
}

func (r *reader) config(name string) []byte {
	data, err := vfs.ReadFile(r.fs, filepath.Join(r.root, "config", name))
	r.check(err)
	return data
}

// notes passes over what it can't make sense of: the file's presence says the most.
func (r *reader) notes() (n notes, exists bool) {
	data, err := vfs.ReadFile(r.fs, notesPath(r.root))
	if r.check(err); json.Unmarshal(data, &n) != nil {
		n = notes{}
	}
	if n.Version > noteVersion {
		r.check(fmt.Errorf("%s has format %d and this Goddard reads %d: use a newer one", notesPath(r.root), n.Version, noteVersion))
	}
	return n, err == nil
}

// servedBy5 looks for what 5.x leaves, and neither 4.x nor Goddard does.
func (r *reader) servedBy5() bool {
	for _, entry := range append(r.list(""), r.list("config")...) {
		if entry.Name == "compaction" || entry.Name == "abort.bak" || entry.Name == "transactionMetrics" {
			return true
		}
	}
	return false
}

// savedBy4 looks for a table without the field that 5.x and Goddard give to all of them.
func (r *reader) savedBy4() bool {
	for _, name := range []string{"delayOffset.json", "consumerOffset.json", "subscriptionGroup.json", "topics.json"} {
		if data := r.config(name); bytes.HasSuffix(bytes.TrimSpace(data), []byte("}")) && !bytes.Contains(data, []byte(`"stateVersion"`)) {
			return true
		}
	}
	return false
}

// hasPopFiles looks for ordered pops, which leave no record, and for groups set to pop.
func (r *reader) hasPopFiles() bool {
	var modes body.ModeTable
	_ = fastjson.Unmarshal(r.config("messageRequestMode.json"), &modes) // a damaged file is for the broker to report
	for _, groups := range modes.Modes {
		for _, setting := range groups {
			if setting.Mode == body.ModePop {
				return true
			}
		}
	}
	return bytes.Contains(r.config("consumerOrderInfo.json"), []byte(`"popTime"`))
}
