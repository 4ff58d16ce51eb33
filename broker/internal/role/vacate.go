package role

// Vacate ends the term and begins no other, which leaves the machine Unassigned.
func (m *Machine) Vacate() {
	_ = m.nextTerm(func(*Term) error { return nil }) // it cannot fail
}

// vacate is for a broker that can neither lead nor follow. It stays in the routes under
// its own id, so that consumers can read what it has.
func (c *controller) vacate(id int64) {
	c.Forwarder.Elected(c.Addr(), c.Current.IsMaster()) // so requests wait a little for the next master
	c.machine.Vacate()
	c.registerAs(id)
}
