package remoting

// A Share is how much of a server's room for making replies one reply takes.
type Share int64

// The shares. The memory that it takes to make a reply is several times the reply's size.
const (
	// Listing is a reply that grows with the queues of a topic or the members of a group.
	Listing Share = 1
	// Table is a reply that grows with all that the server knows.
	Table Share = 4

	allTurns = int64(2 * Table)
)

// AwaitRoom waits while the server holds too many large replies in memory, which takes a
// spool that is full or has failed. A handler or a task calls it before it may make one.
func (c *Conn) AwaitRoom() {
	for c.budget.bulk.Load() >= bulkCeiling && c.open.Err() == nil {
		c.Flush()
		if relief := c.budget.relief(); relief != nil {
			select {
			case <-relief:
			case <-c.Done():
			}
		}
	}
}

// BeginTurn waits until a handler may make a reply that is often large, so that only a few are
// being made at a time. It reports false if the connection closed first. Otherwise EndTurn
// must follow once the reply is queued.
func (c *Conn) BeginTurn(share Share) bool {
	c.Flush() // a peer that does not read waits here, where it holds up no other
	c.AwaitRoom()
	return c.budget.turns.Acquire(c.open, int64(share)) == nil
}

// EndTurn follows a BeginTurn.
func (c *Conn) EndTurn(share Share) { c.budget.turns.Release(int64(share)) }
