package broker

// replication is the broker's part in its group.
type replication struct {
	stopDuties func() error
}

func (b *Broker) role() roles { return master }

func (b *Broker) takeRole() { b.stopDuties = b.startDuties() }

func (b *Broker) leaveRole() error { return b.stopDuties() }
