package main

// The cases of many topics and groups.

func metadataFigures() []*row { return nil }

func metadataCases() []caseGroup { return nil }
