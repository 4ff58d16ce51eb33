package compare

import "github.com/goddard-mq/goddard/protocol"

var controllerRules = []Rule{{
	Name:  "Controller's address",
	Where: "The leader and the peers in a controller's metadata and settings",
	Holds: "The values are equal, or each names the corresponding quorum.",
	places: []place{
		at(`fields/(controllerLeaderAddress|peers)`, protocol.ControllerGetMetadataInfo),
		at(`body/controllerDLegerPeers`, protocol.GetControllerConfig),
	},
	check: func(w *walk, _, want, got string) error { return w.sameAddress(want, got) },
}}

var controllerDifferences = []Known{{
	Name: "A controller keeps no broker that could never serve",
	Reason: "Goddard's controller refuses a broker id below 1, a first master that has no id, and a broker name that already belongs to another cluster. " +
		"Java accepts all three. In the last case, one cluster's brokers become slaves of the other cluster's master.",
	signs: []sign{
		answers("0", "2014", protocol.ControllerApplyBrokerID).weSay("below 1"),
		answers("0", "2010", protocol.ControllerElectMaster).weSay("gave no broker id"),
		answers("0", "2005", protocol.ControllerApplyBrokerID, protocol.ControllerRegisterBroker).weSay("is in cluster"),
	},
}, {
	Name: "A controller refuses a request that it cannot apply",
	Reason: "Goddard refuses an unknown key with `NO_PERMISSION` (16), and a bad value or an empty list of broker names with `SYSTEM_ERROR` (1). " +
		"Java reports success, or answers `SYSTEM_ERROR` without giving the cause.",
	signs: []sign{
		answers("0", "1|16", protocol.UpdateControllerConfig).weSay("cannot be changed remotely|: expected "),
		answers("0", "1", protocol.ControllerGetSyncStateData).weSay("must list"),
	},
}, {
	Name: "mqadmin can read the outcome of `electMaster`",
	Reason: "Goddard puts quotes around the broker ids in its reply. " +
		"Java's controller writes them without quotes, and the mqadmin of 5.5 then throws an exception even though the election took place.",
	signs: []sign{adds(`body/.*/\(bare keys\)`, protocol.ControllerElectMaster).asked(" designateElect=true ")},
}}
