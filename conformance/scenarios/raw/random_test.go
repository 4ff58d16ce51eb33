package raw

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShrinkKeepsOnlyWhatAFailureNeeds(t *testing.T) {
	for seed := range uint64(50) {
		items := rand.New(rand.NewPCG(seed, 0)).Perm(sequenceLength)
		needed := slices.DeleteFunc(slices.Clone(items), func(n int) bool { return n >= 3 })
		fails := func(fewer []int) bool {
			return slices.Contains(fewer, 0) && slices.Contains(fewer, 1) && slices.Contains(fewer, 2)
		}
		assert.Equal(t, needed, shrink(items, fails))
	}
}

func TestASeedGivesOneSequence(t *testing.T) {
	for _, next := range []func(generator) step{generator.nameServerStep, generator.brokerStep} {
		sequence := func(seed uint64) (requests []string) {
			d := generator{rand.New(rand.NewPCG(seed, 0)), true, true}
			for range sequenceLength {
				requests = append(requests, next(d).request.String())
			}
			return requests
		}
		assert.Equal(t, sequence(1), sequence(1))
		assert.NotEqual(t, sequence(1), sequence(2))
	}
}
