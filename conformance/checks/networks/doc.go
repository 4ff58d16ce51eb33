// Package networks holds the test of TLS with Java's clients and servers. It runs with
// the build tag conformance.
package networks
