package vfs

import (
	"fmt"
	"strconv"
)

// OffsetName is Java's name for a file whose first byte has the given offset in a series.
func OffsetName(offset int64) string { return fmt.Sprintf("%020d", offset) }

// ParseOffsetName reads what OffsetName wrote. It leaves room to add to the offset.
func ParseOffsetName(name string) (offset int64, ok bool) {
	n, err := strconv.ParseUint(name, 10, 62)
	return int64(n), err == nil && len(name) == 20
}
