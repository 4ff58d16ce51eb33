package main

// The cases of slow, large and many peers.

func peerFigures() []*row { return nil }

func peerCases() []caseGroup { return nil }
