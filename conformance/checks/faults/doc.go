// Package faults holds the fault run: three controllers and three replicas, all
// Goddard's, which a seeded schedule kills, pauses and partitions while clients record
// a history. It needs Linux, and the build tag conformance.
package faults
