package compare

import "github.com/goddard-mq/goddard/protocol"

var controllerRules = []Rule{{
	Name: "Controller's address", Where: "The leader and the peers in a controller's metadata and settings",
	Holds: "Equal, or the same quorum on each side",
	places: []place{
		at(`fields/(controllerLeaderAddress|peers)`, protocol.ControllerGetMetadataInfo),
		at(`body/controllerDLegerPeers`, protocol.GetControllerConfig),
	},
	check: func(w *walk, _, want, got string) error { return w.sameAddress(want, got) },
}}

var controllerDifferences = []Known{{
	Name: "A controller keeps no broker that could never serve",
	Reason: "Goddard refuses an id below 1, a first master that has no id, and a group's name that another cluster has. " +
		"Java takes each, and the last makes one cluster's brokers slaves of the other's.",
	signs: []sign{
		answers("0", "2014", protocol.ControllerApplyBrokerID).weSay("below 1"),
		answers("0", "2010", protocol.ControllerElectMaster).weSay("gave no broker id"),
		answers("0", "2005", protocol.ControllerApplyBrokerID, protocol.ControllerRegisterBroker).weSay("is in cluster"),
	},
}, {
	Name:   "A controller refuses a request that it cannot apply",
	Reason: "An unknown key gets code 16, and a bad value or an empty list of broker names code 1. Java reports success, or code 1 with no cause.",
	signs: []sign{
		answers("0", "1|16", protocol.UpdateControllerConfig).weSay("cannot be changed remotely|: expected "),
		answers("0", "1", protocol.ControllerGetSyncStateData).weSay("must list"),
	},
}, {
	Name:   "mqadmin can read the outcome of `electMaster`",
	Reason: "Goddard quotes the brokers' ids in it. Java's controller leaves them bare, and 5.5's mqadmin then throws, although the election took place.",
	signs:  []sign{adds(`body/.*/\(bare keys\)`, protocol.ControllerElectMaster).asked(" designateElect=true ")},
}}
