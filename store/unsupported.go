package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// ErrUnsupportedFormat means that a store keeps something in a form that Goddard does not read.
var ErrUnsupportedFormat = errors.New("which Goddard does not read")

// An UnsupportedFormat is a sign that a store has such a format.
type UnsupportedFormat struct {
	Feature string // such as "tiered storage"
	Path    string // what shows it
	Remedy  string
}

// Err returns the error that Open reports.
func (v UnsupportedFormat) Err() error {
	return fmt.Errorf("%s shows that the store uses %s, %w: %s", v.Path, v.Feature, ErrUnsupportedFormat, v.Remedy)
}

// UnsupportedFormats returns what would make Open refuse the store at root with ErrUnsupportedFormat.
// It only reads, so a broker may be running.
func UnsupportedFormats(fsys vfs.FS, root string) ([]UnsupportedFormat, error) {
	token, err := readOptional(fsys, filepath.Join(root, lockFile))
	return findUnsupportedFormats(fsys, root, err == nil && bytes.HasPrefix(token, []byte(lockToken)))
}

const whenIdle = "on Java, wait until nothing in it is pending, turn %s off, and remove it"

// formatSearch remembers its first error.
type formatSearch struct {
	fs    vfs.FS
	root  string
	found []UnsupportedFormat
	err   error
}

// findUnsupportedFormats leaves 5.5's rocksdbstore alone, as Java makes it whatever its
// settings. ours says that Goddard was the last to open the store.
func findUnsupportedFormats(fsys vfs.FS, root string, ours bool) ([]UnsupportedFormat, error) {
	s := formatSearch{fs: fsys, root: root}
	for _, dir := range []string{queueDir, "consumequeue_rocksdb"} {
		s.database("RocksDB consume queues", dir, "set storeType=default and rocksdbCQDoubleWriteEnable=false, and move that "+
			"directory away: the queues are rebuilt from the log, and one whose messages have all expired starts again at 0")
	}
	for _, name := range []string{"topics", "consumerOffsets", "subscriptionGroups", "metadata", "rdb"} {
		s.database("RocksDB metadata", filepath.Join("config", name),
			"export it to the JSON files with Java's mqadmin rocksDBConfigToJson, check those, and move that directory away")
	}
	s.database("RocksDB pop state", "kvStore", fmt.Sprintf(whenIdle, "popConsumerKVServiceEnable and popConsumerKVServiceInit"))
	if s.holds("config", "tieredStoreMetadata.json") {
		s.add("tiered storage", filepath.Join("config", "tieredStoreMetadata.json"),
			"serve it with Java, or remove that file and messageStorePlugIn to do without the messages that only the other tier has")
	}
	s.topicForms(ours)
	return s.found, s.err
}

func (s *formatSearch) topicForms(ours bool) {
	const batches, compaction = "batch consume queues", "compaction"
	remedy := func(topic string) string {
		return fmt.Sprintf("delete topic %q on Java, and then whatever is left of it here", topic)
	}
	for _, form := range [][2]string{{batches, "batchconsumequeue"}, {compaction, filepath.Join("compaction", "compactionLog")}} {
		for _, topic := range s.dirs(form[1]) {
			s.add(form[0], filepath.Join(form[1], topic), remedy(topic))
		}
	}
	if ours { // it has made no such topic, and any client may use a name like a light queue's
		return
	}
	topics, path := readConfig[body.TopicTable](s.fs, s.root, "topics.json").Topics, filepath.Join("config", "topics.json")
	for name, topic := range topics {
		if topic.Attributes["queue.type"] == "BatchCQ" {
			s.add(batches, path, remedy(name))
		}
		if topic.Attributes["cleanup.policy"] == "COMPACTION" {
			s.add(compaction, path, remedy(name))
		}
	}
	for _, name := range s.dirs(queueDir) {
		if _, ordinary := topics[name]; !ordinary && strings.HasPrefix(name, "%LMQ%") {
			s.add("light message queues", filepath.Join(queueDir, name), "serve it with Java, or turn enableLmq and "+
				"enableMultiDispatch off and remove every %LMQ% directory there to do without them")
			break // there may be a million
		}
	}
	slices.SortStableFunc(s.found, func(a, b UnsupportedFormat) int { return strings.Compare(a.Path+a.Remedy, b.Path+b.Remedy) })
}

func (s *formatSearch) add(feature, path, remedy string) {
	s.found = append(s.found, UnsupportedFormat{feature, filepath.Join(s.root, path), remedy})
}

func (s *formatSearch) list(dir string) []vfs.Entry {
	entries, err := s.fs.List(filepath.Join(s.root, dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && s.err == nil {
		s.err = err
	}
	return entries
}

func (s *formatSearch) dirs(dir string) (names []string) {
	for _, e := range s.list(dir) {
		if e.Dir {
			names = append(names, e.Name)
		}
	}
	return names
}

func (s *formatSearch) holds(dir, file string) bool {
	return slices.ContainsFunc(s.list(dir), func(e vfs.Entry) bool { return e.Name == file && !e.Dir })
}

// database looks for the file that every RocksDB database has.
func (s *formatSearch) database(feature, dir, remedy string) {
	if s.holds(dir, "CURRENT") {
		s.add(feature, dir, remedy)
	}
}
