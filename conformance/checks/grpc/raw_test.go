//go:build conformance

package grpc

import (
	"flag"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/compatibility"
)

var transcripts = flag.Bool("transcripts", false, "print what each proxy answered in each raw case")

// A rawCase is some requests. Both proxies must leave the same transcript of them.
type rawCase struct {
	name string
	run  func(*session)
}

// A deviation is a case in which Goddard departs from Java on purpose.
type deviation struct {
	// row names its entry on the Compatibility page.
	row string
	// goddard is a part of the transcript that both of Goddard's modes must have, and that
	// at least one of Java's must lack.
	goddard string
}

// A pair is a proxy of Java's, and the one of Goddard's that is compared with it.
type pair [2]target

func (r *rig) rawCases(t *testing.T) {
	cases := slices.Concat(routeCases(), clientCases(), sendCases(), receiveCases())
	shown, listed := map[string]bool{}, map[string]bool{}
	for name, d := range deviations {
		assert.True(t, slices.ContainsFunc(cases, func(c rawCase) bool { return c.name == name }), "no case is named %s", name)
		shown[d.row] = true
	}
	for _, row := range compatibility.ProxyDifferences() {
		listed[row.Name] = true
	}
	assert.Equal(t, listed, shown, "the rows of the Compatibility page, and those that a case shows")

	all := together{t: t}
	defer all.Wait()
	seats := make(chan struct{}, 8)
	for _, c := range cases {
		all.run(c.name, func(t *testing.T) {
			seats <- struct{}{}
			defer func() { <-seats }()
			r.compare(t, c, pair{javaLocal, goddardLocal}, pair{javaOnGoddard, goddardOnGoddard})
		})
	}
	for _, c := range accessCases() {
		all.run("acl/"+c.name, func(t *testing.T) {
			r.compare(t, c, pair{javaLocal.withACL(), goddardLocal.withACL()}, pair{javaLocal.withACL(), goddardOnGoddard.withACL()})
		})
	}
}

func (r *rig) compare(t *testing.T, c rawCase, pairs ...pair) {
	targets := map[target]bool{}
	for _, p := range pairs {
		targets[p[0]], targets[p[1]] = true, true
	}
	var answers sync.Map
	sides := together{t: t}
	for g := range targets {
		sides.run(g.String(), func(t *testing.T) {
			s := newSession(t, r.proxy(t, g))
			c.run(s)
			assert.NotEmpty(t, s.transcript)
			answers.Store(g, strings.Join(s.transcript, "\n"))
			if *transcripts {
				t.Log(strings.Join(s.transcript, "\n"))
			}
		})
	}
	sides.Wait()
	d, deliberate := deviations[c.name]
	compared, alike := 0, 0
	for _, p := range pairs {
		theirs, hasTheirs := answers.Load(p[0])
		mine, hasMine := answers.Load(p[1])
		if !hasTheirs || !hasMine { // it has failed, or -run has left it out
			continue
		}
		compared++
		if !deliberate {
			assert.Equal(t, theirs, mine, "%s and %s", p[0], p[1])
			continue
		}
		assert.Contains(t, mine, d.goddard, "%s", p[1])
		if strings.Contains(theirs.(string), d.goddard) {
			alike++
		}
	}
	assert.False(t, compared == len(pairs) && alike == compared, "Java no longer differs: %s", d.row)
}
