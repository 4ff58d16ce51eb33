// Package networks holds the tests of Goddard's connections against the real
// programs: TLS with Java's clients and servers, and gRPC clients through Apache's
// proxy. They run with the build tag conformance.
package networks
