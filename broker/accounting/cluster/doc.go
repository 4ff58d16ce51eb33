// Package cluster holds the cluster accounting test, and no code that ships.
//
// The test runs a name server and a group of brokers, under three controllers or with DLedger,
// in one process, on virtual time, a network that can be cut and disks that can lose power.
// Clients and an operator work while the machines fail. At the end the test reads the commit log
// that has survived, and holds against it all that the clients were told.
//
// The servers are black boxes. The test uses the protocol and the log output, and imports
// nothing from broker/internal. docs/accounting.md lists the rules.
package cluster
