package conf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
)

// firstWithoutACL1 is 5.3.3.
const firstWithoutACL1 protocol.Version = 479

// A Harm is a kind of difference that must not come about unnoticed.
type Harm string

// The harms.
const (
	OtherStore    Harm = "store"           // its paths or file sizes
	OtherIdentity Harm = "identity"        // the broker's names or address
	LessRetention Harm = "retention"       // messages would go sooner
	OtherAcks     Harm = "acknowledgement" // SEND_OK would promise something else
	OtherAccess   Harm = "access"          // a check is turned on or off
	LostFeature   Harm = "feature"         // Java uses one that Goddard refuses
)

// A Difference is a setting on which Goddard would run otherwise than Java does.
type Difference struct {
	Key    string `json:"key"`
	Ours   string `json:"goddard"`
	Java   string `json:"java"`
	Harm   Harm   `json:"harm,omitempty"` // empty if it is harmless
	Advice string `json:"advice,omitempty"`
}

// JavaSettings are those that a Java broker runs on.
type JavaSettings struct {
	Major  int
	Values map[string]string
	// IgnoresACL1 is set for the versions that list aclEnable and never read it.
	IgnoresACL1 bool
}

// ParseJavaSettings reads the body of a reply to GET_BROKER_CONFIG, which Java does not escape.
func ParseJavaSettings(text []byte, version protocol.Version) JavaSettings {
	java := JavaSettings{Major: 4, Values: map[string]string{}}
	for line := range strings.Lines(string(text)) {
		if name, s, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "="); ok {
			java.Values[name] = s
		}
	}
	// Goddard escapes, and has none of Netty's settings.
	if _, isJava := java.Values["serverWorkerThreads"]; isJava {
		java.IgnoresACL1 = version >= firstWithoutACL1
	} else {
		entries, _ := parseJVM(text) // the lines above will do otherwise
		for _, e := range entries {
			java.Values[e.key] = e.value
		}
	}
	if _, ok := java.Values["inSyncReplicas"]; ok {
		java.Major = 5
	}
	return java
}

// AsJavaReads returns the rules for acknowledging and for access that the Java which
// wrote the store takes from the same file. from4 says that it is known to be 4.x.
func (r *Review) AsJavaReads(from4 bool) JavaSettings {
	java, l := JavaSettings{Major: 4, Values: map[string]string{}}, r.loader
	if !from4 && writtenBy5(r.Broker.StorePathRootDir) {
		java.Major = 5
	}
	for i := range l.keys {
		k := &l.keys[i]
		if c := harmOf(k.name); k.typed() && (c == OtherAcks || c == OtherAccess) && !l.given[k.name].bad {
			java.Values[k.name] = k.def
			if l.java.lines != nil {
				java.Values[k.name] = l.java.reading(k, java.Major)
			}
		}
	}
	return java
}

func harmOf(name string) Harm {
	switch name {
	case "flushDiskType", "brokerRole", "inSyncReplicas", "minInSyncReplicas", "enableAutoInSyncReplicas",
		"allAckInSyncStateSet", "enableControllerMode", "enableSlaveActingMaster":
		return OtherAcks
	case "aclEnable", "authenticationEnabled", "authorizationEnabled":
		return OtherAccess
	case "fileReservedTime", "cleanFileForciblyEnable", "diskMaxUsedSpaceRatio", "diskSpaceCleanForciblyRatio", "diskSpaceWarningLevelRatio":
		return LessRetention
	case "maxHashSlotNum", "maxIndexNum":
		return OtherStore
	}
	if strings.HasPrefix(name, "storePath") || strings.HasPrefix(name, "mappedFileSize") {
		return OtherStore
	}
	return OtherIdentity
}

// value returns what a key is worth to this Java, whose version may ignore it.
func (j JavaSettings) value(k *key) (string, bool) {
	switch c := harmOf(k.name); {
	case k.name == "aclEnable" && j.IgnoresACL1:
		return "false", true
	case j.Major == 4 && (c == OtherAcks || c == OtherAccess) && !slices.Contains([]string{"flushDiskType", "brokerRole", "aclEnable"}, k.name):
		return k.def, true
	}
	s, ok := j.Values[k.name]
	return s, ok
}

// Compare returns where Goddard would differ from a Java broker, by key.
func (r *Review) Compare(java JavaSettings) []Difference {
	l, all := r.loader, []Difference{}
	theirs := new(Broker).keys()
	theirs.setDefaults()
	for i := range l.keys {
		k := &l.keys[i]
		s, ok := java.value(k)
		if !ok || k.class == notNeeded || isSecret(k.name) || l.given[k.name].bad {
			continue
		}
		if k.class != honoured {
			if !k.asksNothing(strings.TrimSpace(s)) {
				d := Difference{Key: k.name, Ours: k.def, Java: s, Advice: "Goddard does not provide " + k.doc}
				if k.class == guarded {
					d.Harm = LostFeature
				}
				all = append(all, d)
			}
			continue
		}
		// This spells Java's value as ours would be.
		if twin := &theirs[i]; twin.set(s) && !twin.free {
			s = twin.get()
		}
		s = java.derive(k.name, s)
		if r.agrees(k, s) {
			continue
		}
		d := Difference{Key: k.name, Ours: k.get(), Java: s}
		switch c := harmOf(k.name); {
		case k.safe != "" && l.where(k.name) == "" && s == k.def:
			d.Advice = fmt.Sprintf("Goddard has a safer default; set %s=%s to keep Java's value", k.name, s)
		case c == OtherAcks || c == OtherAccess || c == OtherStore || (k.risk != nil && k.risk(d.Ours, s)):
			d.Harm = c
		}
		all = append(all, d)
	}
	if d, differs := compareCopies(l.keys, theirs, java.Major); differs {
		all = append(all, d)
	}
	slices.SortFunc(all, func(a, b Difference) int { return strings.Compare(a.Key, b.Key) })
	return all
}

// derive works out what Java leaves empty or 0 for "as usual".
func (j JavaSettings) derive(name, s string) string {
	switch {
	case name == "storePathCommitLog":
		return commitLogPath(j.Values["storePathRootDir"], s)
	case name == "mappedFileSizeConsumeQueue":
		return strconv.FormatInt(wholeQueueEntries(decimal(s)), 10)
	case name == "haListenPort" && decimal(s) <= 0:
		return strconv.FormatInt(decimal(j.Values["listenPort"])+1, 10)
	}
	return s
}

// agrees also passes the keys whose values cannot be compared.
func (r *Review) agrees(k *key, java string) bool {
	isOn := func(name string) bool { return r.loader.keys.find(name).get() == "true" }
	_, overridden := r.loader.options["rocketmq.broker."+k.name] // which Java does not list
	switch k.name {
	case "inSyncReplicas": // see compareCopies
		return true
	case "brokerRole", "brokerId": // a controller chooses these
		if isOn("enableControllerMode") {
			return true
		}
	case "storePathEpochFile", "storePathBrokerIdentity", "allAckInSyncStateSet":
		if !isOn("enableControllerMode") || java == "" {
			return true
		}
	case "minInSyncReplicas", "enableAutoInSyncReplicas":
		if !isOn("enableControllerMode") && !isOn("enableSlaveActingMaster") {
			return true
		}
	case "rocketmqHome":
		if !isOn("aclEnable") {
			return true
		}
	}
	return overridden || k.get() == java || (strings.HasPrefix(k.name, "storePath") && samePlace(k.get(), java))
}

// samePlace takes a relative path for another place than any absolute one, since
// Java's working directory is not known.
func samePlace(ours, java string) bool {
	if filepath.Clean(ours) == filepath.Clean(java) {
		return true
	}
	a, errA := os.Stat(ours)
	b, errB := os.Stat(java)
	return filepath.IsAbs(java) && errA == nil && errB == nil && os.SameFile(a, b)
}

// compareCopies finds a change in how many brokers have a message when it is acknowledged.
func compareCopies(ours, theirs table, major int) (d Difference, differs bool) {
	copies := func(t table, major int) int64 {
		switch {
		case t.find("brokerRole").get() != "SYNC_MASTER" && t.find("enableControllerMode").get() != "true":
			return 1
		case major == 4:
			return 2
		}
		return max(1, decimal(t.find("inSyncReplicas").get()))
	}
	want, got := copies(theirs, major), copies(ours, 5)
	d = Difference{Key: "inSyncReplicas", Ours: strconv.FormatInt(got, 10), Java: strconv.FormatInt(want, 10), Harm: OtherAcks}
	d.Advice = fmt.Sprintf("Java %d.x answers a send once %s it, and Goddard would once %s it; set inSyncReplicas=%d to keep Java's rule",
		major, holders(want), holders(got), want)
	// Another role is a difference already.
	return d, want != got && (ours.find("brokerRole").get() == theirs.find("brokerRole").get() || ours.find("enableControllerMode").get() == "true")
}

func holders(copies int64) string {
	switch copies {
	case 1:
		return "the master alone has"
	case 2:
		return "a slave also has"
	}
	return fmt.Sprint(copies-1, " slaves also have")
}
