package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Dirs are the directories that hold a log's segments. New ones go to the
// writable directories in turn. As in Java, a segment in a read-only directory is
// still filled up and still expires.
type Dirs struct{ Writable, ReadOnly []string }

// NewDirs cleans the names, and takes a directory that is in both lists for read-only.
func NewDirs(writable, readOnly []string) (d Dirs) {
	for _, dir := range readOnly {
		d.ReadOnly = append(d.ReadOnly, filepath.Clean(dir))
	}
	for _, dir := range writable {
		dir = filepath.Clean(dir)
		if !slices.Contains(d.ReadOnly, dir) && !slices.Contains(d.Writable, dir) {
			d.Writable = append(d.Writable, dir)
		}
	}
	return d
}

// All returns each directory once.
func (d Dirs) All() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.Writable, d.ReadOnly))))
}

// segmentDirs is where each segment lies. Its lock comes after all others.
type segmentDirs struct {
	Dirs
	mu      sync.RWMutex
	dirOf   map[int64]string
	avoided []string // passed over while another has room
}

// Load lists the segments and changes nothing. The marks start at the log's
// first byte, until Resync moves them. There is at least one writable directory.
func Load(fsys vfs.FS, dirs Dirs, segmentSize int64, framing Framing) (*Log, error) {
	l := &Log{fs: fsys, size: segmentSize, framing: framing, layout: framing.Layout(), maps: map[int64]vfs.Mapping{}}
	dirs.Writable = Dirs{Writable: dirs.Writable}.All() // Java's turns go by name
	l.dirs.Dirs, l.dirs.dirOf = dirs, map[int64]string{}
	for _, dir := range dirs.All() {
		entries, err := fsys.List(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, e := range entries {
			base, ok := vfs.ParseOffsetName(e.Name)
			path := filepath.Join(dir, e.Name)
			switch {
			case !ok || e.Dir:
			case e.Size == 0:
				l.spare = append(l.spare, path)
			case e.Size != segmentSize || base%segmentSize != 0:
				return nil, fmt.Errorf("segment %s has %d bytes and does not fit a log of %d-byte segments: "+
					"set mappedFileSizeCommitLog to what the store was made with, or restore the file", path, e.Size, segmentSize)
			default:
				if err := l.addSegment(base, dir); err != nil {
					return nil, err
				}
			}
		}
	}
	l.bases = slices.Sorted(maps.Keys(l.dirs.dirOf))
	if len(l.bases) > 0 {
		l.setMarks(l.bases[0])
	}
	return l, nil
}

// addSegment takes a segment in. Java makes each one ahead of time, and leaves that
// blank file behind if it then picks another directory.
func (l *Log) addSegment(base int64, dir string) error {
	if _, twice := l.dirs.dirOf[base]; !twice {
		l.dirs.dirOf[base] = dir
		return nil
	}
	first, second := l.Path(base), filepath.Join(dir, vfs.OffsetName(base))
	firstBlank, firstErr := l.blank(first)
	secondBlank, secondErr := l.blank(second)
	switch {
	case firstErr != nil || secondErr != nil:
		return errors.Join(firstErr, secondErr)
	case secondBlank:
		l.spare = append(l.spare, second)
	case firstBlank:
		l.spare, l.dirs.dirOf[base] = append(l.spare, first), dir
	default:
		return fmt.Errorf("%s and %s are the same segment of the log: move one away, or name each directory once in storePathCommitLog", first, second)
	}
	return nil
}

func (l *Log) blank(path string) (bool, error) {
	f, err := l.fs.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close() //nolint:errcheck // only read
	var head [MarkerSize]byte
	_, err = f.ReadAt(head[:], 0)
	return head == [MarkerSize]byte{}, err
}

// Avoid keeps new segments out of some directories, unless that leaves none.
func (l *Log) Avoid(dirs []string) {
	l.dirs.mu.Lock()
	defer l.dirs.mu.Unlock()
	l.dirs.avoided = dirs
}

// Path names the file that holds offset, or would.
func (l *Log) Path(offset int64) string {
	base, p := l.Base(offset), &l.dirs
	p.mu.RLock()
	defer p.mu.RUnlock()
	dir, exists := p.dirOf[base]
	if !exists {
		open := slices.DeleteFunc(slices.Clone(p.Writable), func(dir string) bool { return slices.Contains(p.avoided, dir) })
		if len(open) == 0 {
			open = p.Writable
		}
		dir = open[max(base, 0)/l.size%int64(len(open))]
	}
	return filepath.Join(dir, vfs.OffsetName(base))
}

func (p *segmentDirs) has(base int64) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	_, exists := p.dirOf[base]
	return exists
}

// move notes where a segment lies, or with no directory that it is gone.
func (p *segmentDirs) move(base int64, dir string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dirOf[base] = dir
	if dir == "" {
		delete(p.dirOf, base)
	}
}

func (l *Log) create(base int64) (vfs.File, error) {
	path := l.Path(base)
	if err := vfs.MkdirAll(l.fs, filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := l.fs.Create(path, l.size)
	if err == nil {
		l.dirs.move(base, filepath.Dir(path))
		l.bases = append(l.bases, base)
	}
	return f, err
}

// eachDir passes over a directory that has had no segment yet.
func (l *Log) eachDir(sync func(dir string) error) error {
	for _, dir := range l.dirs.All() {
		if err := sync(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
