// Package compare judges whether two servers answered a request alike. It does
// no I/O, so it serves live comparisons and the replay of a capture.
//
// Each reply is opened into a tree of named values, and the trees are compared
// leaf by leaf. A value that must differ between two servers is held to one of
// the [Rules]. Whatever else differs is a [Difference], which is explained only
// if it is the wording of an error or is listed in [KnownDifferences].
//
// "Want" is the reference, which is always Java, and "got" is the server on trial.
package compare

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// Options say what a [Comparer] is comparing.
type Options struct {
	// Goddard says that the server on trial is Goddard. Only then does a
	// deliberate difference explain anything.
	Goddard bool
	// Skew is how far a server's clock may be from the clock of its [Half].
	Skew time.Duration
	// Foreign, if set, names the entries of a server's tables that belong to
	// some other conversation, such as topics made before a capture began.
	// They are left out on both sides.
	Foreign func(name string) bool
}

// A Half is one server's part of an exchange.
type Half struct {
	Request *protocol.Frame
	// Reply is nil if there was none. Closed then says whether the server
	// closed the connection.
	Reply  *protocol.Frame
	Closed bool
	// Began is no later than the request's leaving. Ended is no earlier than
	// the reply's arrival, or than the effect of a request that had no reply.
	Began, Ended time.Time
}

// Class says why a difference is there.
type Class int

// The classes of difference.
const (
	Unexplained Class = iota
	// Wording is two remarks on the same error.
	Wording
	// Release is a change between Java's releases. Goddard follows the newest.
	Release
	// Deliberate is a place where Goddard departs from Java on purpose.
	Deliberate
	// Refused is a feature that Goddard lacks, and says so.
	Refused
)

func (c Class) String() string {
	return [...]string{"unexplained", "wording", "release", "deliberate", "refused"}[c]
}

// Absent stands for the value that one side of a [Difference] lacks.
const Absent = "(absent)"

// A Difference is one value that is not the same in two frames.
type Difference struct {
	// Path names the value, as in "code", "fields/msgId" or "body/0/properties/TAGS".
	Path      string
	Want, Got string
	// Note says which rule the values broke, if one applies to them.
	Note  string
	Class Class
	// Known is the explanation, unless Class is Unexplained or Wording.
	Known *Known
}

// String quotes what the peers wrote, so it is safe in a terminal.
func (d Difference) String() string {
	text := fmt.Sprintf("%s: want %s, got %s", printable(d.Path), printable(d.Want), printable(d.Got))
	if d.Note != "" {
		text += " (" + d.Note + ")"
	}
	return text
}

func printable(text string) string {
	const limit = 300
	var out []rune
	for _, r := range text {
		if len(out) >= limit {
			return string(out) + "..."
		}
		if strconv.IsPrint(r) {
			out = append(out, r)
		} else {
			quoted := strconv.QuoteRune(r)
			out = append(out, []rune(quoted[1:len(quoted)-1])...)
		}
	}
	return string(out)
}

// A Comparer follows one conversation with two servers, and learns which of
// their values correspond. Give it the exchanges in the order in which they
// began, from one goroutine at a time.
type Comparer struct {
	options Options
	// releases are those of the latest frames from want and got.
	releases [2]protocol.Version
	declared map[pair]bool
	learned  map[string]*mapping
	clock    timeline
	// causes are the latest requests of those that a sign looks back to.
	causes []cause
}

// New returns a comparer that has learned nothing.
func New(options Options) *Comparer {
	return &Comparer{
		options: options, declared: map[pair]bool{}, learned: map[string]*mapping{},
		clock: timeline{skew: options.Skew.Milliseconds()},
	}
}

// Replies compares what two servers did with the same request.
func (c *Comparer) Replies(want, got Half) []Difference {
	c.clock.add(want, got)
	c.learnRequest(want.Request)
	c.learnPop(want.Reply, got.Reply)
	c.noteCause(want.Request)
	c.noteHolder(want.Request)
	return c.compare(want.Request, want, got, want.Reply, got.Reply)
}

// Requests compares requests that the two servers sent of their own accord,
// such as a notice or a registration. One of them may be nil.
func (c *Comparer) Requests(want, got *protocol.Frame) []Difference {
	request := want
	if request == nil {
		request = got
	}
	return c.compare(request, Half{}, Half{}, want, got)
}

func (c *Comparer) compare(request *protocol.Frame, wantHalf, gotHalf Half, want, got *protocol.Frame) []Difference {
	for side, f := range []*protocol.Frame{want, got} {
		if f != nil {
			c.releases[side] = f.Version
		}
	}
	w := walk{Comparer: c, request: request}
	switch wantEnd, gotEnd := outcome(want, wantHalf.Closed), outcome(got, gotHalf.Closed); {
	case wantEnd != gotEnd:
		// The other values of unlike outcomes mean different things.
		w.found = []Difference{{Path: "code", Want: wantEnd, Got: gotEnd}}
	case want != nil:
		w.nodes("", frameTree(wantHalf.Request, want), frameTree(gotHalf.Request, got))
		if c.options.Goddard && got.Version != protocol.Current {
			w.found = append(w.found, Difference{Path: "version", Want: fmt.Sprint(protocol.Current), Got: fmt.Sprint(got.Version)})
		}
	}
	for i := range w.found {
		c.explain(&w.found[i], request, want, got)
	}
	return w.found
}

func outcome(f *protocol.Frame, closed bool) string {
	switch {
	case f != nil:
		return strconv.Itoa(int(f.Code))
	case closed:
		return "closed"
	}
	return "silence"
}

// A walk compares the trees of one exchange.
type walk struct {
	*Comparer
	request *protocol.Frame
	found   []Difference
}

func (w *walk) nodes(path string, want, got *node) {
	differ := func(note string) {
		w.found = append(w.found, Difference{Path: path, Want: want.String(), Got: got.String(), Note: note})
	}
	switch {
	case want == nil || got == nil || (want.kids == nil) != (got.kids == nil):
		differ("")
	case want.kids == nil:
		if rule := ruleFor(w.request.Code, path); rule != nil {
			if err := rule.check(w, path, want.text, got.text); err != nil {
				differ(err.Error())
			}
		} else if want.text != got.text {
			differ("")
		}
	case want.text != got.text: // an object and an array
		differ("")
	default:
		both := maps.Clone(want.kids)
		maps.Copy(both, got.kids)
		if path != "" {
			path += "/"
		}
		for _, name := range slices.Sorted(maps.Keys(both)) {
			if w.options.Foreign == nil || !w.options.Foreign(name) {
				w.nodes(path+name, want.kids[name], got.kids[name])
			}
		}
	}
}

// whole compiles a pattern that must match all of a text.
func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?s)^(?:` + pattern + `)$`) }
