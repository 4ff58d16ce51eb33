package suite

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/protocol"
)

func TestARequestGoesToJavaAgainOnlyAfterARace(t *testing.T) {
	pop := func(ordered string) *protocol.Frame {
		return &protocol.Frame{Code: protocol.PopMessage, Fields: protocol.Fields{}.With("order", ordered)}
	}
	nothing := func(waiting string) *protocol.Frame {
		return &protocol.Frame{Code: protocol.PollingTimeout, Fields: protocol.Fields{}.With("restNum", waiting)}
	}
	failure := func(remark string) *protocol.Frame {
		return &protocol.Frame{Code: protocol.SystemError, Remark: []byte(remark)}
	}
	peek, success := &protocol.Frame{Code: protocol.PeekMessage}, &protocol.Frame{Code: protocol.Success}
	for name, c := range map[string]struct {
		request *protocol.Frame
		replies []*protocol.Frame // each must be asked for, and the last is the result
	}{
		"a locked queue":          {pop("false"), []*protocol.Frame{nothing("3"), nothing("3"), success}},
		"a queue that stays so":   {pop("false"), slices.Repeat([]*protocol.Frame{nothing("3")}, 1+maxResends)},
		"silence after a race":    {pop("false"), []*protocol.Frame{nothing("3"), nil}},
		"an empty queue":          {pop("false"), []*protocol.Frame{nothing("0")}},
		"an ordered pop":          {pop("true"), []*protocol.Frame{nothing("3")}},
		"another kind of request": {peek, []*protocol.Frame{nothing("3")}},
		"a reload of the ACL":     {peek, []*protocol.Frame{failure("java.util.ConcurrentModificationException, at"), success}},
		"any other failure":       {peek, []*protocol.Frame{failure("java.lang.NullPointerException")}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				resends, last := 0, len(c.replies)-1
				reply := PastJavaRaces(c.request, c.replies[0], func() *protocol.Frame {
					resends++
					return c.replies[min(resends, last)]
				})
				assert.Equal(t, last, resends)
				assert.Same(t, c.replies[last], reply)
			})
		})
	}
}
