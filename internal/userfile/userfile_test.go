package userfile

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// The suite's access scenarios read the folders of a real Java broker. These tests
// cover what that has no time for: long logs, and damage.

// logOf writes records in RocksDB's log format, without checksums.
func logOf(records ...[]byte) (data []byte) {
	const block = 32 << 10
	for _, rest := range records {
		for first := true; first || len(rest) > 0; first = false {
			if room := block - len(data)%block; room < 7 {
				data = append(data, make([]byte, room)...)
			}
			n := min(len(rest), block-len(data)%block-7)
			kind := map[[2]bool]byte{{true, true}: 1, {true, false}: 2, {false, false}: 3, {false, true}: 4}[[2]bool{first, n == len(rest)}]
			data = slices.Concat(data, []byte{0, 0, 0, 0, byte(n), byte(n >> 8), kind}, rest[:n])
			rest = rest[n:]
		}
	}
	return data
}

func batch(sequence uint64, size int) []byte {
	return append(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, sequence), 1), make([]byte, size)...)
}

func TestTheFileIsStaleOnceJavaChangesItsOwn(t *testing.T) {
	root, disk := t.TempDir(), vfs.OS()
	java := func(files map[string][]byte) {
		dir := filepath.Join(root, "config", "users")
		require.NoError(t, os.RemoveAll(dir))
		require.NoError(t, os.MkdirAll(dir, 0o700))
		for name, data := range files {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
	}
	load := func() error { _, err := Load(disk, root); return err }
	manifest := func(last byte) []byte { return logOf([]byte{1, 2, 'c', 'c'}, []byte{2, 9, 3, 10, 4, last}) }

	java(map[string][]byte{"IDENTITY": []byte("a"), "MANIFEST-1": manifest(0), "4.log": nil})
	require.NoError(t, load(), "Java never had a user")
	// The second batch's number lies across two blocks.
	java(map[string][]byte{"IDENTITY": []byte("a"), "MANIFEST-1": manifest(0), "4.log": logOf(batch(1, 32<<10-7-12-10), batch(2, 70_000))})
	require.ErrorIs(t, load(), ErrNotImported)

	marks, err := ReadMarks(disk, root)
	require.NoError(t, err)
	assert.EqualValues(t, 2, marks.Users.Changes)
	require.NoError(t, (&File{Java: marks, Users: []body.User{{Name: "ann", Password: "secret"}}}).Save(disk, root))
	info, err := os.Stat(Path(root))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	java(map[string][]byte{"IDENTITY": []byte("a"), "MANIFEST-2": manifest(2), "8.sst": nil})
	assert.NoError(t, load(), "Java only stopped and started")
	for name, files := range map[string]map[string][]byte{
		"a change":         {"IDENTITY": []byte("a"), "MANIFEST-2": manifest(2), "9.log": logOf(batch(3, 0))},
		"another database": {"IDENTITY": []byte("b"), "MANIFEST-2": manifest(2)},
		"no manifest":      {"8.sst": nil},
	} {
		java(files)
		assert.ErrorIs(t, load(), ErrNotImported, name)
		assert.ErrorContains(t, load(), "goddard admin import-users", name)
	}
	java(nil)
	assert.NoError(t, load(), "Java's were moved away")

	require.NoError(t, os.WriteFile(Path(root), []byte(`{"version":2}`), 0o600))
	assert.ErrorContains(t, load(), "format version 2")
}

func FuzzRecords(f *testing.F) {
	f.Add(logOf(batch(1, 3), []byte{1, 2, 'c', 'c', 4, 7}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for record := range records(data) {
			require.LessOrEqual(t, len(record), len(data))
			batchSequence(record)
			editSequence(record)
		}
	})
}
