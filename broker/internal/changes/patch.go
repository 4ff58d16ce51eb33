package changes

import "github.com/goddard-mq/goddard/protocol/body"

// A Patch is what a slave is to change in one of its tables, whose entries are of type E.
type Patch[E any] struct {
	Put    []E
	Remove []Key
	// Whole says that the table is to hold nothing but Put.
	Whole bool
	// Version is the master's, unless more changes follow.
	Version *body.DataVersion
}

// IsEmpty reports whether the patch names no entry.
func (p *Patch[E]) IsEmpty() bool { return len(p.Put)+len(p.Remove) == 0 && !p.Whole }
