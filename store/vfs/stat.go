package vfs

import (
	"os"
	"time"
)

// StatFS is what retention needs of an [FS]. [OS] and crashfs have it.
type StatFS interface {
	// Space measures the file system that holds path.
	Space(path string) (Space, error)
	// Modified returns when a file was last written.
	Modified(path string) (time.Time, error)
	// SetModified changes that time.
	SetModified(path string, at time.Time) error
}

// Space is a file system's room in bytes. What only root may use counts as neither.
type Space struct{ Used, Free int64 }

// Percent returns how full the file system is, rounded up as df and Java do.
func (s Space) Percent() int {
	used, total := s.Used, s.Used+s.Free
	for total >= 1<<56 { // some network file systems claim exbibytes
		used, total = used>>1, total>>1
	}
	if total <= 0 {
		return 0
	}
	return int((100*used + total - 1) / total)
}

// Ratio is Percent as a fraction of 1.
func (s Space) Ratio() float64 { return float64(s.Percent()) / 100 }

func (osFS) Modified(path string) (time.Time, error) {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (osFS) SetModified(path string, at time.Time) error { return os.Chtimes(path, time.Time{}, at) }
