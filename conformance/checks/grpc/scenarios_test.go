//go:build conformance

package grpc

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// A feature is something that not every SDK has.
type feature int

const (
	asyncSends feature = 1 << iota
	batches
	recalls
	changes // of the invisible time
	pushes
	hasTLS
	// unverifiedTLS accepts any certificate.
	unverifiedTLS
	// inflatesZlib undoes the compression of a remoting client, if the proxy does not.
	inflatesZlib
)

type sdk struct {
	name     driver.SDK
	features feature
}

func (k sdk) has(f feature) bool { return k.features&f == f }

var javaSDK = sdk{driver.JavaSDK, asyncSends | recalls | changes | pushes | hasTLS | unverifiedTLS | inflatesZlib}

func sdks() []sdk {
	all := []sdk{
		javaSDK,
		{driver.PythonSDK, asyncSends | recalls | changes | pushes | hasTLS | inflatesZlib},
		{driver.NodeSDK, recalls | changes | pushes | hasTLS},
	}
	if *full {
		all = append(all, sdk{driver.RustSDK, batches})
	}
	return all
}

// A scenario runs with each SDK that has what it needs.
type scenario struct {
	name  string
	needs feature
	run   func(scene)
}

// common are the scenarios for every proxy.
var common = []scenario{
	{"normal", 0, normalMessages},
	{"async", asyncSends, asyncSend},
	{"batch", batches, batchSend},
	{"tls", hasTLS, overTLS},
	{"fifo", 0, fifoReceive},
	{"delay", 0, delayedSend},
	{"recall", recalls, recall},
	{"transaction", 0, transaction},
	{"check-back", 0, checkBack},
	{"tags", 0, tagFilter},
	{"sql", 0, sqlFilter},
	{"retry", 0, redelivery},
	{"invisibility", changes, changedInvisibility},
	{"dead-letter", 0, deadLetter},
	{"push", pushes, push},
	{"push-dead-letter", pushes, pushDeadLetter},
	{"push-fifo", pushes, pushInOrder},
	{"push-fifo-dead-letter", pushes, orderedDeadLetter},
	{"from-remoting", 0, fromRemoting},
	{"compressed", 0, compressedByRemoting},
	{"to-remoting", 0, toRemoting},
}

func (r *rig) sdkScenarios(t *testing.T) {
	all := together{t: t}
	defer all.Wait()
	on := func(g target, sdks []sdk, scenarios []scenario) {
		all.run(g.String(), func(t *testing.T) {
			p := r.proxy(t, g)
			r.play(t, p, sdks, scenarios)
			if g == javaOnGoddard { // which would only log a request of its own that the broker refused
				assert.Empty(t, regexp.MustCompile(`request type \d+ not supported`).FindAllString(p.log(t), 5))
			}
		})
	}
	for _, g := range []target{javaLocal, goddardLocal, goddardOnGoddard, goddardOnJava} {
		on(g, sdks(), common)
		on(g.withACL(), sdks(), []scenario{{"credentials", 0, credentials}})
	}
	if *full {
		on(javaOnJava, sdks(), common)
		on(javaOnGoddard, sdks(), common)
	} else {
		on(javaOnGoddard, []sdk{javaSDK}, common)
	}
}

// play runs each scenario with each SDK, as the subtest sdk/scenario.
func (r *rig) play(t *testing.T, p *proxy, sdks []sdk, scenarios []scenario) {
	all := together{t: t}
	defer all.Wait()
	for _, k := range sdks {
		for _, s := range scenarios {
			if k.has(s.needs) {
				all.run(string(k.name)+"/"+s.name, func(t *testing.T) {
					scene := r.scene(t, p, k)
					r.sit(t)
					s.run(scene)
				})
			}
		}
	}
}
