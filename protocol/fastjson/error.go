package fastjson

import (
	"errors"
	"fmt"
	"strings"
)

// Error says where a text cannot be read, and why. What it repeats of the text is
// quoted and cut short, so it is safe in a log or a reply.
type Error struct {
	Path   string // the field, as in topicConfigTable["t"].perm; empty at the top
	Offset int    // in bytes
	Reason string
}

func (e *Error) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("JSON at byte %d: %s", e.Offset, e.Reason)
	}
	return fmt.Sprintf("JSON field %s at byte %d: %s", e.Path, e.Offset, e.Reason)
}

func (r *reader) errorf(format string, args ...any) error {
	return &Error{Offset: r.pos, Reason: fmt.Sprintf(format, args...)}
}

// unexpected reports the byte at the reader's position.
func (r *reader) unexpected(want string) error {
	if r.pos >= len(r.data) {
		return r.errorf("want %s, but the text ends", want)
	}
	return r.errorf("want %s, got %q", want, r.data[r.pos:r.pos+1])
}

// within puts one step in front of err's path, as the reader unwinds.
func within(step string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		if e.Path != "" && !strings.HasPrefix(e.Path, "[") {
			step += "."
		}
		e.Path = step + e.Path
	}
	return err
}
