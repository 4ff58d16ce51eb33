package compare

var defaultDifferences = []Known{{
	Name:   "A send is synced unless the settings say otherwise",
	Reason: "`flushDiskType` is `SYNC_FLUSH` by default. With Java's `ASYNC_FLUSH` a power cut loses acknowledged messages.",
	signs:  []sign{shows("body/flushDiskType", "ASYNC_FLUSH", "SYNC_FLUSH", configs...)},
}, {
	Name:   "Unread messages are not deleted early unless the settings say so",
	Reason: "`cleanFileForciblyEnable` is `unset` by default, which lets only what every group has read go early. Java's `true` deletes unread messages when a disk is 85% full.",
	signs:  []sign{shows("body/cleanFileForciblyEnable", "true", "unset", configs...)},
}, {
	Name: "A send waits for the in-sync set unless the settings say otherwise", From: v5,
	Reason: "`allAckInSyncStateSet` is `true` by default. With Java's `false` a failover loses acknowledged messages.",
	signs:  []sign{shows("body/allAckInSyncStateSet", "false", "true", configs...)},
}}
