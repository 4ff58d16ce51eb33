package suite

// Whose failure it is. A job that failed only on Java's side runs once more, since Java's
// servers have races of their own. A failure that Goddard may have caused is final.
//
// Every failure is Java's in a job in which nothing of Goddard took part. In any other
// job it is Java's only if it is reported to the T of [T.JavaSide], or is a [javaError].

import (
	"errors"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// A javaError is one that Goddard cannot have caused.
type javaError struct{ error }

func (e javaError) Unwrap() error { return e.error }

func isJava(server oracle.Server) bool {
	_, ok := server.(oracle.Java)
	return ok
}

// JavaSide returns the same scenario, for calls to and assertions about a Java server
// that has never met Goddard. Failures that are reported to it count as Java's, so a
// comparison of the two sides must not be.
func (t *T) JavaSide() *T {
	other := *t
	other.javaSide = true
	return &other
}

// reporterFor returns the T that an error is to be reported to.
func (t *T) reporterFor(err error) *T {
	if errors.As(err, new(javaError)) {
		return t.JavaSide()
	}
	return t
}

// failedOnJava reports whether the job failed, and only on Java's side.
func (t *T) failedOnJava() bool {
	return t.Failed() && (!t.hasGoddard.Load() || t.failures.areJavas())
}

// needsGoddard reports whether Goddard takes part in a job from its start. A job on a
// cluster of its own may bring it in later, through [T.Goddard].
func (j *job) needsGoddard() bool {
	return j.TestsGoddardTool || slices.ContainsFunc(j.target.clusters, topology.hasGoddard)
}

func (l topology) hasGoddard() bool { return !isJava(l.nameServer) || !isJava(l.broker) }

// startsApart reports whether Goddard has no part in the start of a Java server on this
// node. Java must start on any disk that Goddard has left, and a broker under
// controllers cannot start without their answers.
func (n *Node) startsApart() bool {
	waitsForGoddard := n.settings["enableControllerMode"] == "true" && slices.ContainsFunc(n.cluster.Controllers(), (*Node).hasRunGoddard)
	return !n.hasRunGoddard() && !waitsForGoddard
}

func (n *Node) hasRunGoddard() bool { return n.ranGoddard.Load() }

// failures are those of one job, or of the assertions inside one [T.Differs].
type failures struct {
	mu     sync.Mutex
	list   []string
	onJava int // how many of list
}

func (f *failures) add(text string, onJava bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.list = append(f.list, text)
	if onJava {
		f.onJava++
	}
}

func (f *failures) all() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.list)
}

func (f *failures) areJavas() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.onJava == len(f.list)
}
