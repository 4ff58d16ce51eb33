package compare

var defaultDifferences = []Known{{
	Name:   "A send is synced unless the settings say otherwise",
	Reason: "Goddard's default for `flushDiskType` is `SYNC_FLUSH`. With Java's default, `ASYNC_FLUSH`, a power cut loses acknowledged messages.",
	signs:  []sign{shows("body/flushDiskType", "ASYNC_FLUSH", "SYNC_FLUSH", configs...)},
}, {
	Name: "Unread messages are not deleted early unless the settings say so",
	Reason: "Goddard's default for `cleanFileForciblyEnable` is `unset`, which deletes a file before it expires only if every group has read it. " +
		"Java's default, `true`, deletes unread messages when a disk is 85% full.",
	signs: []sign{shows("body/cleanFileForciblyEnable", "true", "unset", configs...)},
}, {
	Name: "A send waits for the in-sync set unless the settings say otherwise", From: v5,
	Reason: "Goddard's default for `allAckInSyncStateSet` is `true`. With Java's default, `false`, a failover loses acknowledged messages.",
	signs:  []sign{shows("body/allAckInSyncStateSet", "false", "true", configs...)},
}}
