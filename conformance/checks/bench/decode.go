package main

// The case of decoding a capture.

func decodeFigures() []*row { return nil }

func decodeCases() []caseGroup { return nil }
