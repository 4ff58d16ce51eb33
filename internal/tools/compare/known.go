package compare

import (
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
)

// A Known is a difference that has an explanation.
type Known struct {
	// Class is Release, Deliberate or Refused.
	Class Class
	// Name says in a few words what differs, and is unique. Reason says what
	// each side does and, for a deliberate difference, why. Both are Markdown.
	Name, Reason string
	// From and Before bound the Java releases that differ from Goddard. Either may be 0.
	From, Before protocol.Version

	signs []sign
}

// Covers reports whether a release of Java is one of those that differ.
func (k *Known) Covers(release protocol.Version) bool {
	return release >= k.From && (k.Before == 0 || release < k.Before)
}

// KnownDifferences lists every explanation.
func KnownDifferences() []Known { return slices.Clone(known) }

// The first match wins. Refusals and deliberate differences have the narrowest
// signs, and must be seen as such on every release that they cover.
var known = slices.Concat(classed(Refused, refusals), classed(Deliberate, deliberate), classed(Deliberate, popDifferences), classed(Deliberate, timerDifferences),
	classed(Deliberate, progressDifferences),
	classed(Refused, adminRefusals), classed(Deliberate, adminDifferences), classed(Release, adminChanges),
	classed(Deliberate, defaultDifferences),
	classed(Deliberate, figureDifferences), classed(Release, figureChanges),
	classed(Deliberate, controllerDifferences), classed(Refused, replicaRefusals), classed(Deliberate, replicaDifferences), classed(Release, replicaChanges),
	classed(Deliberate, featureDifferences), classed(Release, featureChanges), classed(Release, releaseChanges))

func classed(class Class, list []Known) []Known {
	for i := range list {
		list[i].Class = class
	}
	return list
}

// A sign is one way in which a known difference shows. Its patterns must all match.
type sign struct {
	place
	// java and ours match whole values: those of the release that differs, and
	// of Goddard or a release that agrees with it.
	java, ours *regexp.Regexp
	// The rest, unless nil, match a part of a remark or of the request's text.
	javaRemark, ourRemark, request *regexp.Regexp
	// cause, unless 0, is the code of an earlier request that named the same thing.
	cause protocol.Code
	// holds, unless nil, asks more of the conversation so far.
	holds func(*Comparer, *protocol.Frame) bool
}

// shows is the sign of a value that differs.
func shows(path, java, ours string, requests ...protocol.Code) sign {
	return sign{place: at(path, requests...), java: whole(java), ours: whole(ours)}
}

// answers is the sign of an outcome that differs: a code, "closed" or "silence".
func answers(java, ours string, requests ...protocol.Code) sign {
	return shows("code", java, ours, requests...)
}

// lacks is the sign of a value that Java does not have.
func lacks(path string, requests ...protocol.Code) sign {
	return shows(path, absent, `.*`, requests...)
}

// adds is the sign of a value that only Java has.
func adds(path string, requests ...protocol.Code) sign { return shows(path, `.*`, absent, requests...) }

var absent = regexp.QuoteMeta(Absent)

func (s sign) javaSays(pattern string) sign { s.javaRemark = regexp.MustCompile(pattern); return s }
func (s sign) weSay(pattern string) sign    { s.ourRemark = regexp.MustCompile(pattern); return s }

// asked matches the request as " key=value key=value " and then its body.
func (s sign) asked(pattern string) sign { s.request = regexp.MustCompile("(?s)" + pattern); return s }

// after limits a sign to a topic or group that an earlier request named. It is
// the last name in a path of the body, and otherwise the request's topic.
func (s sign) after(code protocol.Code) sign { s.cause = code; return s }

func (s sign) when(holds func(*Comparer, *protocol.Frame) bool) sign { s.holds = holds; return s }

type cause struct {
	code  protocol.Code
	names map[string]bool
}

// maxCauses bounds how far back a sign looks.
const maxCauses = 256

var nameForm = regexp.MustCompile(`[\w%|-]+`)

func (c *Comparer) noteCause(request *protocol.Frame) {
	for _, k := range known {
		if !slices.ContainsFunc(k.signs, func(s sign) bool { return s.cause != 0 && s.cause == request.Code }) {
			continue
		}
		names := map[string]bool{}
		for _, name := range nameForm.FindAllString(requestText(request), 4096) {
			names[strings.Clone(name)] = true
		}
		c.causes = append(c.causes[max(0, len(c.causes)+1-maxCauses):], cause{request.Code, names})
		return
	}
}

func (c *Comparer) caused(s *sign, path string, request *protocol.Frame) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	name, _, _ = strings.Cut(name, "@") // of topic@group
	if !strings.HasPrefix(path, "body/") {
		name = request.Fields.Get("topic")
	}
	return s.cause == 0 || slices.ContainsFunc(c.causes, func(e cause) bool { return e.code == s.cause && e.names[name] })
}

func (s *sign) matches(java, ours string, request, javaFrame, ourFrame *protocol.Frame) bool {
	says := func(pattern *regexp.Regexp, f *protocol.Frame) bool {
		return pattern == nil || (f != nil && pattern.Match(f.Remark))
	}
	return s.java.MatchString(java) && s.ours.MatchString(ours) &&
		says(s.javaRemark, javaFrame) && says(s.ourRemark, ourFrame) &&
		(s.request == nil || s.request.MatchString(requestText(request)))
}

func requestText(request *protocol.Frame) string {
	var pairs []string
	for key, value := range request.Fields.All() {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return " " + strings.Join(pairs, " ") + " " + string(request.Body)
}

func (c *Comparer) explain(d *Difference, request, want, got *protocol.Frame) {
	if d.Path == "remark" && d.Got != Absent && IsError(got) {
		d.Class = Wording
		return
	}
	for i := range known {
		k := &known[i]
		wantDiffers, gotDiffers := k.Covers(c.releases[0]), k.Covers(c.releases[1]) && !c.options.Goddard
		if wantDiffers == gotDiffers || (k.Class != Release && !c.options.Goddard) {
			continue
		}
		for j := range k.signs {
			s := &k.signs[j]
			if !s.has(request.Code, d.Path) || !c.caused(s, d.Path, request) || (s.holds != nil && !s.holds(c, request)) {
				continue
			}
			if (wantDiffers && s.matches(d.Want, d.Got, request, want, got)) ||
				(gotDiffers && s.matches(d.Got, d.Want, request, got, want)) {
				d.Class, d.Known = k.Class, k
				return
			}
		}
	}
}

// IsError reports whether a reply refuses its request. A pull that finds
// nothing and a send that was stored but not yet copied are no errors.
func IsError(reply *protocol.Frame) bool {
	switch reply.Code {
	case protocol.Success, protocol.FlushDiskTimeout, protocol.SlaveNotAvailable, protocol.FlushSlaveTimeout,
		protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
		return false
	}
	return reply.IsResponse()
}
