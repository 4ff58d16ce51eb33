package clients

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
)

// A listener is a member that counts its notices.
type listener struct {
	Peer
	id   string
	gate chan struct{} // unless nil, a notice waits for it

	mu      sync.Mutex
	notices int
}

func (*listener) RemoteAddr() netip.AddrPort { return netip.AddrPort{} }

func (l *listener) Rebalance(string) error {
	if l.gate != nil {
		<-l.gate
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notices++
	return nil
}

// heard returns the number of notices since it was last asked.
func (l *listener) heard() (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count, l.notices = l.notices, 0
	return count
}

type crowd struct {
	*Table
	t       testing.TB
	members []*listener
}

// newCrowd returns a group of some size, which has been quiet for long enough to have all its tokens.
func newCrowd(t testing.TB, size int) *crowd {
	c := &crowd{Table: New(slog.New(slog.DiscardHandler)), t: t}
	for range size {
		c.add()
	}
	time.Sleep(time.Minute)
	for _, m := range c.members {
		m.heard()
	}
	return c
}

func (c *crowd) add() {
	m := &listener{id: fmt.Sprintf("%06d", len(c.members))}
	c.members = append(c.members, m)
	c.beat(m, "t")
}

func (c *crowd) beat(m *listener, topic string) {
	_, err := c.Consume(Client{Peer: m, ID: m.id}, Beat{Notify: true, ConsumerData: body.ConsumerData{
		Group: "g", Subscriptions: []body.SubscriptionData{{Topic: topic, Expression: "*"}},
	}})
	assert.NoError(c.t, err)
}

func (c *crowd) dropLast() {
	c.Drop(c.members[len(c.members)-1])
	c.members = c.members[:len(c.members)-1]
}

func TestALoneChangeIsToldAtOnce(t *testing.T) {
	for _, size := range []int{1, stride, 1000} {
		synctest.Test(t, func(t *testing.T) {
			c := newCrowd(t, size)
			for _, change := range slices.Repeat([]func(){c.add, c.dropLast}, 2*noticeBurst) {
				change()
				synctest.Wait()
				for _, m := range c.members {
					require.Equal(t, 1, m.heard())
				}
				time.Sleep(noticeInterval)
			}
		})
	}
}

func TestAStormCostsEachMemberFewNoticesAndEndsWithOne(t *testing.T) {
	const storm = 2 * time.Second
	for name, kind := range map[string]struct {
		size, changes int
		change        func(c *crowd, n int)
	}{
		"joins":                {0, 1000, func(c *crowd, _ int) { c.add() }},
		"ten times the joins":  {0, 10_000, func(c *crowd, _ int) { c.add() }},
		"leaves":               {1005, 1000, func(c *crowd, _ int) { c.dropLast() }},
		"topics":               {100, 1000, func(c *crowd, n int) { c.beat(c.members[n%100], fmt.Sprint(n)) }},
		"a small group's, too": {2, 1000, func(c *crowd, n int) { c.beat(c.members[n%2], fmt.Sprint(n)) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCrowd(t, kind.size)
				for n := range kind.changes - 1 {
					kind.change(c, n)
					time.Sleep(storm / time.Duration(kind.changes))
				}
				synctest.Wait()
				for _, m := range c.members {
					require.LessOrEqual(t, m.heard(), noticeBurst+int(storm/noticeInterval))
				}
				kind.change(c, kind.changes-1)
				time.Sleep(noticeInterval)
				synctest.Wait()
				for _, m := range c.members {
					require.Equal(t, 1, m.heard(), "after the last change")
				}
				time.Sleep(time.Minute)
				assert.Zero(t, c.members[0].heard())
			})
		})
	}
}

func TestAChangeDuringARoundNeitherWaitsForItNorIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, 2*stride)
		stuck := c.members[0]
		stuck.gate = make(chan struct{})
		c.add()
		synctest.Wait()
		c.add()
		assert.Len(t, c.ConsumerIDs("g"), 2*stride+2)
		close(stuck.gate)
		synctest.Wait()
		assert.Equal(t, 2, stuck.heard())
		assert.Equal(t, 1, c.members[len(c.members)-1].heard())
	})
}

func TestMembersThatExpireTogetherCostFewNotices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, 1000)
		stayer := c.members[0]
		c.beat(stayer, "t")
		c.Expire(time.Second)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{stayer.id}, c.ConsumerIDs("g"))
		heard := stayer.heard()
		assert.Positive(t, heard)
		assert.LessOrEqual(t, heard, noticeBurst+1)
	})
}

func TestAMemberListIsSharedUntilTheMembersChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, encodings := newCrowd(t, 3), 0
		encoded := func() string {
			return string(c.MemberList("g").Encoded(func(ids []string) []byte {
				encodings++
				return []byte(strings.Join(ids, " "))
			}))
		}
		assert.Equal(t, "000000 000001 000002", encoded())
		c.beat(c.members[0], "another")
		assert.Equal(t, "000000 000001 000002", encoded())
		assert.Equal(t, 1, encodings)
		c.dropLast()
		assert.Equal(t, "000000 000001", encoded())
		c.members[0].id = "renamed"
		c.beat(c.members[0], "t")
		assert.Equal(t, "000001 renamed", encoded())

		c.add()
		list := c.MemberList("g")
		assert.Len(t, list.Encoded(func([]string) []byte { return make([]byte, 1<<20) }), 1<<20)
		assert.Nil(t, list.encoded, "it is more than the table's limit counts")
		assert.Nil(t, c.MemberList("nobody"))
	})
}

func TestAMemberListIsRightWhileOthersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stayers = 10 * stride
		c := newCrowd(t, stayers)
		var all sync.WaitGroup
		for seed := range uint64(4) {
			all.Go(func() {
				m, random := &listener{id: fmt.Sprint("visitor", seed)}, rand.New(rand.NewPCG(seed, 0))
				for range 200 {
					joins := random.IntN(2) == 0
					if joins {
						c.beat(m, fmt.Sprint(random.IntN(3)))
					} else {
						c.Drop(m)
					}
					ids := c.ConsumerIDs("g")
					assert.Equal(t, joins, slices.Contains(ids, m.id))
					assert.Equal(t, c.members[stayers-1].id, ids[stayers-1])
					assert.Len(t, slices.Compact(slices.Clone(ids)), len(ids))
				}
				c.Drop(m)
			})
		}
		all.Wait()
		r := c.roster(Group{"g", true})
		assert.Len(t, r.byID, stayers)
		assert.Len(t, r.byDeclaration, 1)
	})
}

// BenchmarkJoin shows that a join and a leave cost the same in a group of any size.
func BenchmarkJoin(b *testing.B) {
	for _, size := range []int{100, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := &crowd{Table: New(slog.New(slog.DiscardHandler)), t: b}
			for range size {
				c.add()
			}
			for b.Loop() {
				c.add()
				c.dropLast()
			}
		})
	}
}
