package dledger

// Comparing the replies of a member of each kind.

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// twins are two groups with the same settings, of which only the member n0 runs: Java's in one, and Goddard's in the other.
type twins struct {
	t             *suite.T
	java, goddard *group
}

func startTwins(t *suite.T, count int) *twins {
	w := &twins{t, addGroup(t, count, nil), addGroup(t, count, oracle.Settings{"brokerName": "broker-b"})}
	w.goddard.Name = "broker-b"
	t.Together(2, func(i int) { w.both()[i].startAll([]oracle.Server{t.Java(), t.Goddard()}[i]) })
	return w
}

func (w *twins) both() []*group { return []*group{w.java, w.goddard} }

// An answer is a reply from the DLedger port.
type answer struct {
	Code   protocol.Code
	Remark string
	Fields protocol.Fields
	// Body has each member's address replaced by its id.
	Body map[string]any
}

func (a answer) outcome() dledger.Code {
	code, _ := a.Body["code"].(float64)
	return dledger.Code(code)
}

// answer returns that of the member n0.
func (g *group) answer(request *protocol.Frame) answer {
	reply, err := g.call(g.nodes[0], request.Clone())
	require.NoError(g.t, err, "request %d to %s: %s", request.Code, describe(g.nodes[0]), request.Body)
	a := answer{Code: reply.Code, Remark: string(reply.Remark)}
	a.Fields = append(a.Fields, reply.Fields...)
	text := string(reply.Body)
	for _, n := range g.nodes {
		text = strings.ReplaceAll(text, `"`+n.DLedgerAddr()+`"`, `"the address of `+n.MemberID()+`"`)
	}
	if text != "" {
		require.NoError(g.t, json.Unmarshal([]byte(text), &a.Body), text)
	}
	return a
}

// same asserts that both members give one reply, with this outcome, and returns it.
func (w *twins) same(what string, want dledger.Code, request *protocol.Frame) answer {
	java, goddard := w.java.answer(request), w.goddard.answer(request)
	assert.Equal(w.t, want, java.outcome(), "Java's answer to %s", what)
	if fmt.Sprint(java) != fmt.Sprint(goddard) {
		w.t.Errorf("the answers to %s differ:\n   Java: %v\nGoddard: %v", what, java, goddard)
	}
	return java
}

// differ sends both members a request, about whose reply the assertions hold only on Goddard.
func (w *twins) differ(d suite.Difference, request *protocol.Frame, assertions func(*suite.T, answer)) {
	for _, g := range w.both() {
		a := g.answer(request)
		onlyGoddard(w.t, g.nodes[0].Server(), d, func(t *suite.T) { assertions(t, a) })
	}
}
