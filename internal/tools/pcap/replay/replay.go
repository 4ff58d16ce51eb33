// Package replay sends the requests of a capture again, and compares the replies
// with the captured ones.
//
// It first studies the whole capture: which servers it has, what they held
// before it began, and in which order they must have handled requests that
// overlapped. It then plays that order one request at a time, on a connection
// for each captured one, and so gives the same result on a busy machine as on an
// idle one. Package compare judges each pair of replies. What that leaves
// unexplained is a difference, unless the capture itself shows a [Cause].
//
// It dials only servers that it started, or that [Options] name.
package replay

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// ErrNothingComparable comes with a [Result] in which no reply could be judged, for
// want of what came before the capture or of any reply.
var ErrNothingComparable = errors.New("no reply in the capture can be compared")

// Options say where and how to replay. The zero value starts a fresh Goddard.
type Options struct {
	// BrokerConfig and NamesrvConfig are config files for that Goddard.
	BrokerConfig, NamesrvConfig string

	// NameServers and Brokers are other servers to replay to, which will be
	// written to. A broker is "name=address", or an address alone for the next
	// captured master. Traffic of a server that has no counterpart is skipped.
	NameServers, Brokers []string
	// Credentials sign again what was signed. Without them it is sent unsigned.
	Credentials *acl.Credentials

	// Pace keeps the captured pace, and lets long polls run their full time.
	Pace bool
	// Timeout is how long a server may take over a reply. The default is 30 s.
	Timeout time.Duration
	// Settle is how long after a change a read that differs is made again. The
	// default is a quarter of Timeout.
	Settle time.Duration
	// Progress, if set, is called after each step.
	Progress func(done, total int)
}

// Run replays the events of a [capture.Reader]. It keeps them all in memory.
func Run(ctx context.Context, events iter.Seq2[*capture.Event, error], opts Options) (_ *Result, err error) {
	opts.Timeout = cmp.Or(opts.Timeout, 30*time.Second)
	if opts.isExternal() && opts.BrokerConfig+opts.NamesrvConfig != "" {
		return nil, errors.New("a config file is for the Goddard that replay starts, not for other servers")
	}
	s, err := readScript(ctx, events)
	if err != nil {
		return nil, err
	}
	p := newPlayer(ctx, s, opts)
	defer func() { err = errors.Join(err, p.close()) }()
	if err := p.prepare(); err != nil {
		return nil, err
	}
	if err := p.play(); err != nil {
		return nil, err
	}
	p.result.sort()
	if !slices.ContainsFunc(p.result.Outcomes, Outcome.isFinding) {
		return &p.result, ErrNothingComparable
	}
	return &p.result, nil
}

func (o *Options) isExternal() bool { return len(o.NameServers)+len(o.Brokers) > 0 }
