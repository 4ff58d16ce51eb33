// Package front tests the proxy's remoting front before real servers: with frames, and behind
// the build tag conformance with Java's clients, brokers and proxy.
package front
