package vfs

import "os"

// WritePrivate is WriteFile for secrets. On the real disk only its owner can open
// the file, from the moment that it exists.
func WritePrivate(fsys FS, path string, data []byte) error {
	if _, onDisk := fsys.(osFS); onDisk {
		fsys = privateFS{}
	}
	return WriteFile(fsys, path, data)
}

type privateFS struct{ osFS }

// Create makes only the empty files that WriteFile asks for.
func (privateFS) Create(path string, _ int64) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}
