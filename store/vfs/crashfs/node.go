package crashfs

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

const sectorSize = 512

// node is a file or a directory. Each history lists the earlier values of
// something unsynced, starting with the durable one.
type node struct {
	names       map[string]*node // nil in a file
	nameHistory map[string][]*node

	data          content
	sizeHistory   []int
	sectorHistory map[int][][sectorSize]byte
	lost          map[int]bool // sectors that a failed sync gave up on
	locked        bool
	modified      time.Time
}

func newDir() *node {
	return &node{names: map[string]*node{}, nameHistory: map[string][]*node{}}
}

func newFile(data content) *node {
	return &node{data: data, modified: time.Now(), sectorHistory: map[int][][sectorSize]byte{}, lost: map[int]bool{}}
}

func (n *node) isDir() bool { return n.names != nil }

func (n *node) child(name string) *node {
	if name == "" || name == "." {
		return n
	}
	return n.names[name]
}

func (n *node) bind(name string, child *node) {
	n.nameHistory[name] = append(n.nameHistory[name], n.names[name])
	if child == nil {
		delete(n.names, name)
	} else {
		n.names[name] = child
	}
}

func (n *node) remove(name string) {
	if child := n.names[name]; child != nil {
		for inner := range child.names {
			child.remove(inner)
		}
		n.bind(name, nil)
	}
}

func (n *node) write(p []byte, off int) {
	if len(p) == 0 {
		return
	}
	if off+len(p) > n.data.size {
		n.sizeHistory = append(n.sizeHistory, n.data.size)
		n.data.resize(off + len(p))
	}
	for s := off / sectorSize; s*sectorSize < off+len(p); s++ {
		var old [sectorSize]byte
		n.data.readAt(old[:], s*sectorSize)
		n.sectorHistory[s] = append(n.sectorHistory[s], old)
		delete(n.lost, s)
	}
	n.data.writeAt(p, off)
	n.modified = time.Now()
}

func (n *node) sync() {
	clear(n.nameHistory)
	n.sizeHistory = nil
	maps.DeleteFunc(n.sectorHistory, func(s int, _ [][sectorSize]byte) bool { return !n.lost[s] })
}

func (n *node) syncAll() {
	n.sync()
	for _, child := range n.names {
		child.syncAll()
	}
}

// pick returns the current value, the durable one, or one in between.
func pick[T any](random *rand.Rand, history []T, current T) T {
	if len(history) == 0 {
		return current
	}
	switch random.IntN(5) {
	case 0:
		return history[0]
	case 1:
		return history[random.IntN(len(history))]
	}
	return current
}

// survivor returns what a power loss leaves of n.
func (n *node) survivor(random *rand.Rand, seen map[*node]*node) *node {
	if s := seen[n]; s != nil {
		return s
	}
	if !n.isDir() {
		data := n.data.clone()
		// Half the files keep a prefix of their writes, so that crashes also reach deep into them.
		sectors := slices.Sorted(maps.Keys(n.sectorHistory))
		if random.IntN(2) == 0 {
			sectors = sectors[random.IntN(len(sectors)+1):]
		}
		for _, s := range sectors {
			var current [sectorSize]byte
			data.readAt(current[:], s*sectorSize)
			kept := pick(random, n.sectorHistory[s], current)
			data.writeAt(kept[:], s*sectorSize)
		}
		data.resize(pick(random, n.sizeHistory, data.size))
		seen[n] = newFile(data)
		seen[n].modified = n.modified
		return seen[n]
	}
	dir := newDir()
	seen[n] = dir
	names := slices.AppendSeq(slices.Collect(maps.Keys(n.names)), maps.Keys(n.nameHistory))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if child := pick(random, n.nameHistory[name], n.names[name]); child != nil {
			dir.names[name] = child.survivor(random, seen)
		}
	}
	return dir
}

// clone copies n with its histories.
func (n *node) clone(seen map[*node]*node) *node {
	if n == nil || seen[n] != nil {
		return seen[n]
	}
	if !n.isDir() {
		c := newFile(n.data.clone())
		c.sizeHistory, c.lost, c.modified = slices.Clone(n.sizeHistory), maps.Clone(n.lost), n.modified
		for s, history := range n.sectorHistory {
			c.sectorHistory[s] = slices.Clone(history)
		}
		seen[n] = c
		return c
	}
	c := newDir()
	seen[n] = c
	for name, child := range n.names {
		c.names[name] = child.clone(seen)
	}
	for name, history := range n.nameHistory {
		for _, child := range history {
			c.nameHistory[name] = append(c.nameHistory[name], child.clone(seen))
		}
	}
	return c
}
