package cause

// Down is a server that went away without a clean stop. The length is a phrase such as "at least 8s".
func Down(server, length string) Cause {
	return worded(ServerDown, server+" was down for "+length,
		"Look for a crash at the end of its log, and for a kill in the kernel's or the container's log, as when memory runs out. "+
			"A send that got no reply may or may not be stored.")
}

// NameServerGone is a name server that went away. It gives no sign when it stops cleanly.
func NameServerGone(address, length string) Cause {
	return worded(NameServerDown, "The name server at "+address+" was down for "+length,
		"Look at the end of its log. Running clients keep their routes, but new ones cannot start, so give every client "+
			"and broker at least two name servers.")
}

// Stopped is a server that stopped cleanly, and that its clients still want.
func Stopped(server, length string) Cause {
	return worded(ServerDown, server+" was stopped for "+length,
		"Start it again, or put its topics on another broker. Clients keep their last route while a topic has no broker at all.")
}

// UnreachableRoute is an address that a name server gives out, and at which clients find nobody.
func UnreachableRoute(broker, address string) Cause {
	return worded(UnreachableAddress, "The route to "+broker+" names "+address+", which clients cannot reach",
		"Set the broker's brokerIP1 and listenPort to an address that its clients can reach. Behind Docker or NAT that is the "+
			"host's address, with the same port published. If the address is right, check that the broker runs, and the firewall.")
}

// UnreachableVIPPort is a broker whose second port alone is closed to clients.
func UnreachableVIPPort(broker, address string) Cause {
	return worded(UnreachableAddress, "Clients cannot reach "+address+", the VIP port of "+broker,
		"Open or publish that port too, which is 2 below listenPort, or set vipChannelEnabled=false in the clients.")
}

// Unreachable is an address that clients did not get from a route.
func Unreachable(address string) Cause {
	return worded(UnreachableAddress, "Clients cannot reach "+address,
		"Check the address in the clients' settings, that the server runs and listens there, and any firewall between them.")
}

// Slow is a server that answers, but late.
func Slow(server string) Cause {
	return worded(SlowServer, server+" answers slowly",
		"Look at its disk's latency, its CPU limit and, on Java, its garbage collector's log at those times. "+
			"If the capture is from a client's host, capture on the server too, to rule the network out.")
}

// Lagging is a slave that confirms its master's log late.
func Lagging(slave, master string) Cause {
	return worded(SlowSlave, "The slave at "+slave+" lags behind "+master,
		"Look at the slave's disk and at the network between the two. Sends that wait for a copy are as late as the slave is.")
}

// Stalled is a peer that has left its socket unread.
func Stalled(peer string) Cause {
	return worded(NotReading, peer+" stopped reading its connection",
		"The process is paused, short of CPU, or blocked in its network thread. Look at its CPU limit, its garbage collector and a "+
			"thread dump. Everything on that connection waits until it reads again.")
}

// Silent is a peer that left requests without a reply.
func Silent(peer, requests string) Cause {
	return worded(Unanswered, peer+" did not answer "+requests, "Look at that side's log and load, and at the network in between.")
}

// RiskyUpdate is a remote change to a setting that names a file or starts a process.
func RiskyUpdate(client, key string) Cause {
	return worded(RiskyConfigUpdate, client+" tried to change "+key+" over the network",
		"Older Java servers can be made to write files or run commands in this way (CVE-2023-33246, CVE-2023-37582). Unless you sent "+
			"it, close the port to that address and turn access control on. If the server accepted it, examine that host.")
}
