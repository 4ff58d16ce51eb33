package protocol

import "fmt"

// Name returns Java's name of a release, such as V5_5_0. From 4.0.0 on, its list
// has every number of one digit, each after its snapshot. Earlier ones are all V3.
func (v Version) Name() string {
	const first4, higher = 212, 612
	switch {
	case v < first4:
		return "V3"
	case v >= higher:
		return "HIGHER_VERSION"
	}
	n := 400 + (v-first4)/2
	name := fmt.Sprintf("V%d_%d_%d", n/100, n/10%10, n%10)
	if v%2 == 0 {
		name += "_SNAPSHOT"
	}
	return name
}
