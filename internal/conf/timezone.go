package conf

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a JVM brings its own zones, and an image may have none
)

// shortZones are the three-letter ids that Java has and the zone database lacks.
//
//nolint:misspell // they are ids
const shortZones = `
	ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires ART=Africa/Cairo
	AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare CNT=America/St_Johns
	CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris IET=America/Indiana/Indianapolis
	IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi
	PNT=America/Phoenix PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh`

var (
	// javaOffset counts hours east: GMT+8, GMT+0800, GMT+08:00.
	javaOffset = regexp.MustCompile(`^GMT([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?$`)
	// posixOffset counts them west: CST-8.
	posixOffset = regexp.MustCompile(`^[A-Za-z]{3,}([+-]?)([01]?\d|2[0-3])(?::([0-5]\d))?$`)
)

// TimeZone returns the zone that a JVM would take from -Duser.timezone or else from
// TZ, or nil if it is the machine's.
func TimeZone(getenv func(string) string) (*time.Location, error) {
	if id := jvmOptions(getenv)["user.timezone"]; id != "" {
		if zone := javaZone(unquoted(id)); zone != nil {
			return zone, nil
		}
		return nil, fmt.Errorf("-Duser.timezone=%s: expected a zone such as Asia/Shanghai or UTC, or an offset such as GMT+08:00", quote(id))
	}
	// Go reads TZ itself, but takes an offset for UTC.
	id := strings.TrimPrefix(getenv("TZ"), ":")
	if zone := javaZone(id); zone != nil {
		return zone, nil
	}
	if parts := posixOffset.FindStringSubmatch(id); parts != nil {
		return fixedZone(parts[1] == "-", parts[2], parts[3]), nil
	}
	return nil, nil
}

// javaZone returns nil for an id that Java does not know.
func javaZone(id string) *time.Location {
	if parts := javaOffset.FindStringSubmatch(id); parts != nil {
		return fixedZone(parts[1] == "+", parts[2], parts[3])
	}
	for _, pair := range strings.Fields(shortZones) {
		if short, long, _ := strings.Cut(pair, "="); id == short {
			id = long
		}
	}
	if id == "" || id == "Local" { // which are Go's own names
		return nil
	}
	zone, err := time.LoadLocation(id)
	if err != nil {
		return nil
	}
	return zone
}

func fixedZone(east bool, hours, minutes string) *time.Location {
	name, offset := fmt.Sprintf("%02d:%02d", decimal(hours), decimal(minutes)), int(decimal(hours)*3600+decimal(minutes)*60)
	if east {
		return time.FixedZone("GMT+"+name, offset)
	}
	return time.FixedZone("GMT-"+name, -offset)
}

// checkTimeZone only judges the option. The zone belongs to the process, so the program sets it.
func (l *loader) checkTimeZone() {
	switch zone, err := TimeZone(l.getenv); {
	case err != nil:
		l.fail("", "%w", err)
	case l.options["user.timezone"] != "":
		l.note(slog.LevelInfo, "-Duser.timezone", "local time is that of %s", zone)
	}
}
