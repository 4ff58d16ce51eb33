// Package proxied holds the tests of gRPC through a proxy in each of its modes, with real
// brokers and a real name server on a simulated network and virtual time.
package proxied
