package convert

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"sort"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// positionSize is that of a record's old offset, its new offset and its new size.
	positionSize = 20
	// runLength is how many positions are held in memory.
	runLength = 1 << 20
)

// positions says where each record has gone. A log may have a thousand million, so all but
// the newest are in files, which are mapped.
type positions struct {
	fs        vfs.FS
	dir       string
	runLength int

	oldStart int64
	newEnd   int64    // of the records so far
	runs     [][]byte // in order; the last is in memory
	maps     []vfs.Mapping
}

func (p *positions) add(old, moved int64, size int) error {
	if len(p.runs) == 0 {
		p.runs = [][]byte{nil}
	}
	last := &p.runs[len(p.runs)-1]
	if len(*last) == p.runLength*positionSize {
		buffer := *last
		saved, err := p.save(buffer)
		if err != nil {
			return err
		}
		*last = saved
		p.runs = append(p.runs, buffer[:0])
		last = &p.runs[len(p.runs)-1]
	}
	be := binary.BigEndian
	*last = be.AppendUint32(be.AppendUint64(be.AppendUint64(*last, uint64(old)), uint64(moved)), uint32(size))
	p.newEnd = moved + int64(size)
	return nil
}

// save returns a run's bytes as a file has them.
func (p *positions) save(run []byte) ([]byte, error) {
	if err := vfs.MkdirAll(p.fs, p.dir); err != nil {
		return nil, err
	}
	f, err := p.fs.Create(filepath.Join(p.dir, vfs.OffsetName(int64(len(p.maps)))), 0)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // the map outlives it, and nothing here need be durable
	if _, err := f.WriteAt(run, 0); err != nil {
		return nil, err
	}
	m, err := f.Map()
	if err != nil {
		return nil, err
	}
	p.maps = append(p.maps, m)
	return m.Bytes(), nil
}

// find returns the new place of the first record at or after an old offset, or the new end.
// size is 0 unless a record started at just that offset. What had expired stays where it was,
// which is before the new log too.
func (p *positions) find(old int64) (moved int64, size int32) {
	if old < p.oldStart {
		return old, 0
	}
	oldAt := func(run []byte, i int) int64 { return int64(binary.BigEndian.Uint64(run[i*positionSize:])) }
	r := sort.Search(len(p.runs), func(r int) bool { return oldAt(p.runs[r], len(p.runs[r])/positionSize-1) >= old })
	if r == len(p.runs) {
		return p.newEnd, 0
	}
	run := p.runs[r]
	i := sort.Search(len(run)/positionSize, func(i int) bool { return oldAt(run, i) >= old })
	if oldAt(run, i) == old {
		size = int32(binary.BigEndian.Uint32(run[i*positionSize+16:]))
	}
	return int64(binary.BigEndian.Uint64(run[i*positionSize+8:])), size
}

// moved keeps the order of offsets, whether they are those of records or of boundaries.
func (p *positions) moved(old int64) int64 {
	moved, _ := p.find(old)
	return moved
}

func (p *positions) close() (err error) {
	for _, m := range p.maps {
		err = errors.Join(err, m.Close())
	}
	p.maps, p.runs = nil, nil
	return errors.Join(err, p.fs.Remove(p.dir))
}
