// Package programs holds the tests that build the programs of cmd/ and run them as
// processes. Those without the conformance tag need only Go.
package programs
