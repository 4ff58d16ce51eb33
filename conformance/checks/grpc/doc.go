// Package grpc holds the tests of the gRPC proxy against Java's. They run the official
// SDKs through both, compare the replies to raw requests, and compare our messages'
// descriptors with an SDK's. `make java-tests` runs them.
package grpc
