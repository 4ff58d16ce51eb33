package check

import (
	"github.com/goddard-mq/goddard/internal/userfile"
	"github.com/goddard-mq/goddard/store/inspect"
)

// checkUsers finds ACL 2.0's data in Java's form. The error names the command that imports it.
func (c *checker) checkUsers(s *inspect.Store) {
	switch _, err := userfile.Load(s.FS(), s.Config.Root); {
	case err == nil:
	case c.review.Broker.KeepsUsers():
		c.block("users", "%v", err)
	default:
		c.warn("these settings need no users of ACL 2.0, but the store has some. %v", err)
	}
}
