package proxyapi

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestEachCallIsWorkedOnOnceBeforeItReturns(t *testing.T) {
	var g gatherer[*int]
	var calls sync.WaitGroup
	for range 5000 {
		calls.Go(func() {
			times := 0
			g.do(&times, func(round []*int) {
				assert.LessOrEqual(t, len(round), maxGathered)
				for _, call := range round {
					*call++
				}
			})
			assert.Equal(t, 1, times)
		})
	}
	calls.Wait()
}

func TestARoundThatWaitsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gatherer[string]
		synced := make(chan struct{})
		go g.do("slow", func([]string) { <-synced })
		synctest.Wait()
		var got []string
		g.do("quick", func(round []string) { got = round })
		assert.Equal(t, []string{"quick"}, got)
		close(synced)
	})
}
