package suite

import (
	"hash/crc32"
	"slices"
)

// A Part says how much of a scenario is in the default set.
//
// That set has every scenario but those marked [FullOnly]. What runs on Goddard's shared
// cluster or side by side is there whole. It saves time in two places: a shared cluster
// with a Java server in it gets one client for each scenario, and a scenario that builds
// its own cluster does so with one version of Java.
type Part int

const (
	// NewestJava builds a cluster of its own only with the newest version that it allows.
	NewestJava Part = iota
	// OldestJava builds it only with the oldest.
	OldestJava
	// EveryJava builds it with each version.
	EveryJava
	// FullOnly is for a long scenario that shows nothing of Goddard which others do not, or
	// that adds a rarer case to one in the set.
	FullOnly
)

// defaultSet returns the part of a plan that is in the default set.
func defaultSet(plan []*job) []*job {
	byScenario := map[string][]*job{}
	for _, j := range plan {
		byScenario[j.Name] = append(byScenario[j.Name], j)
	}
	return slices.DeleteFunc(slices.Clone(plan), func(j *job) bool { return !j.isDefault(byScenario[j.Name]) })
}

// isDefault is given all the jobs of j's scenario.
func (j *job) isDefault(all []*job) bool {
	switch {
	case j.Default == FullOnly:
		return false
	case j.On == OwnCluster:
		return j.Default == EveryJava || j.target.java.Version == j.defaultVersion(all)
	case j.On == SideBySide || j.target.java.Version == "":
		return true
	}
	// The choice depends on the job's own name, so a new scenario changes no other's.
	clients := slices.DeleteFunc(slices.Clone(all), func(other *job) bool { return other.target.name != j.target.name })
	return j == clients[crc32.ChecksumIEEE([]byte(j.Name+j.target.name))%uint32(len(clients))]
}

func (j *job) defaultVersion(all []*job) string {
	byVersion := func(a, b *job) int { return compareVersions(a.target.java.Version, b.target.java.Version) }
	if j.Default == OldestJava {
		return slices.MinFunc(all, byVersion).target.java.Version
	}
	return slices.MaxFunc(all, byVersion).target.java.Version
}
