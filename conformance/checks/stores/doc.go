// Package stores holds the tests that pass store directories between
// package store and real Java brokers. They run with the build tag conformance.
package stores
