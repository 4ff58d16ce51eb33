package conf

import "time"

// Retention holds the settings that say when messages are deleted.
type Retention struct {
	// Nothing deletes messages. FileReservedTime only limits how long a transaction stays open.
	FileReservedTime            time.Duration
	DeleteWhen                  string
	DiskMaxUsedSpaceRatio       int
	DiskSpaceCleanForciblyRatio int
	DiskSpaceWarningLevelRatio  int
	CleanFileForciblyEnable     bool
}

func (b *Broker) retentionKeys() table {
	return table{
		honour("fileReservedTime", hours(&b.FileReservedTime), "72", "Hours to keep messages.").asleep().vital().risky(lower),
		honour("deleteWhen", hoursOfDay(&b.DeleteWhen), "04", "The hours of the day at which to delete.").asleep().vital(),
		honour("diskMaxUsedSpaceRatio", integer(&b.DiskMaxUsedSpaceRatio, 0, 100), "75", "Disk use, in percent, at which expired files go at once.").asleep().risky(lower),
		honour("diskSpaceCleanForciblyRatio", integer(&b.DiskSpaceCleanForciblyRatio, 0, 100), "85", "Disk use at which files go before they expire.").asleep().risky(lower),
		honour("cleanFileForciblyEnable", boolean(&b.CleanFileForciblyEnable), "true", "Allow that early deletion.").asleep().vital().risky(turnedOn),
		honour("diskSpaceWarningLevelRatio", integer(&b.DiskSpaceWarningLevelRatio, 0, 100), "90", "Disk use at which sends are refused.").asleep().risky(lower),
	}
}
