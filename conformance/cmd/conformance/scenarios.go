package main

import (
	"context"
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/compatibility"
	"github.com/goddard-mq/goddard/conformance/harness/replays"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/scenarios/access"
	"github.com/goddard-mq/goddard/conformance/scenarios/clients"
	"github.com/goddard-mq/goddard/conformance/scenarios/dledger"
	"github.com/goddard-mq/goddard/conformance/scenarios/failover"
	"github.com/goddard-mq/goddard/conformance/scenarios/handover"
	"github.com/goddard-mq/goddard/conformance/scenarios/mixed"
	"github.com/goddard-mq/goddard/conformance/scenarios/mqadmin"
	"github.com/goddard-mq/goddard/conformance/scenarios/raw"
	"github.com/goddard-mq/goddard/conformance/scenarios/replica"
)

// scenarios is the whole suite. A new package of scenarios is added here.
func scenarios() []suite.Scenario {
	return slices.Concat(access.Scenarios(), clients.Scenarios(), raw.Scenarios(), mqadmin.Scenarios(),
		mixed.Scenarios(), handover.Scenarios(), replica.Scenarios(), failover.Scenarios(), dledger.Scenarios())
}

// checks judge the results as a whole.
func checks(ctx context.Context, replayAll bool) []suite.Check {
	return append(compatibility.Checks(), replays.Check(ctx, replayAll))
}
