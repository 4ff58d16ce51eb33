package catalog

import (
	"bytes"
	"slices"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

const (
	opening = "{\n"
	// versionWidth holds the member dataVersion with three numbers of 20 characters.
	versionWidth = 116
	// Each map has room for minRoom bytes and a share of the table, so writing the file
	// whole adds a constant cost to each of the changes that use the room up.
	minRoom, roomShare = 8 << 10, 3
	// maxBloat is how many times as large as its entries and least room a file may be.
	maxBloat = 4
)

// layout knows where each entry lies in a table's file, and turns changes into patches.
//
// The file is plain JSON with spaces to spare. The version comes first and has a fixed width.
// Each map has a line for each entry, and then room for more:
//
//	{
//	"dataVersion":{"counter":7,"stateVersion":0,"timestamp":1767225600000}          ,
//	"topicConfigTable":{
//	 "a":{...}
//	,"b":{...}
//	                                        }
//	}
//
// A new entry goes into the room, and a removed one is overwritten with spaces. A changed
// entry stays in its line if it fits, and otherwise moves. No name is ever there twice.
type layout struct {
	maps    []*lines
	size    int // of the file
	used    int // by the lines of entries
	patches []statefile.Patch
}

// lines is one of the file's maps.
type lines struct {
	byName map[string]*line
	// order has the lines as the file has them. Its first is live, and is the one without a comma.
	order      []*line
	end, limit int // of the lines, and of the room after them
}

// line is a comma or a space, a member with any spaces after it, and a line break.
type line struct {
	at, size int // size is 0 once the entry is removed
}

// member returns a name and a value as an object holds them.
func member(name string, value any) []byte { return unwrap(map[string]any{name: value}) }

func unwrap(object any) []byte {
	text := fastjson.Marshal(object)
	return text[1 : len(text)-1]
}

func padded(text []byte, width int) []byte {
	return append(text, bytes.Repeat([]byte{' '}, width-len(text))...)
}

func versionText(version *body.DataVersion) []byte {
	return padded(member("dataVersion", version), versionWidth)
}

// layOut returns the text of a whole file, and its layout. version is nil for a file that has none.
func layOut[E any](sections []Section[E], names []string, get func(string) *E, version *body.DataVersion, unknown []fastjson.Member) ([]byte, *layout) {
	l := new(layout)
	texts := make([][]byte, len(sections))
	for i, section := range sections {
		m := &lines{byName: map[string]*line{}}
		for _, name := range names {
			if value := section.Value(get(name)); value != nil {
				texts[i] = append(texts[i], m.add(name, member(name, value))...)
			}
		}
		l.maps = append(l.maps, m)
		l.used += m.end
	}
	room := minRoom + l.used/roomShare
	text := append(make([]byte, 0, l.used+len(sections)*room+minRoom), opening...)
	if version != nil {
		text = append(append(text, versionText(version)...), ",\n"...)
	}
	if len(unknown) > 0 {
		text = append(append(text, unwrap(struct {
			Members []fastjson.Member `fastjson:",unknown"`
		}{unknown})...), ",\n"...)
	}
	for i, m := range l.maps {
		if i > 0 {
			text = append(text, ",\n"...)
		}
		text = append(append(text, fastjson.Marshal(sections[i].Name)...), ":{\n"...)
		for _, ln := range m.order {
			ln.at += len(text)
		}
		text = append(text, texts[i]...)
		m.end, m.limit = len(text), len(text)+room
		text = append(padded(text, m.limit), '}')
	}
	text = append(text, "\n}\n"...)
	l.size = len(text)
	return text, l
}

// add notes a line at the end, and returns its text.
func (m *lines) add(name string, member []byte) []byte {
	separator := ","
	if len(m.order) == 0 {
		separator = " "
	}
	text := slices.Concat([]byte(separator), member, []byte("\n"))
	ln := &line{m.end, len(text)}
	m.byName[name], m.order = ln, append(m.order, ln)
	m.end += len(text)
	return text
}

// set gives a name a value in one of the maps, or none if that is nil. If it finds no room,
// the layout is of no more use.
func (l *layout) set(section int, name string, value any) (fits bool) {
	m := l.maps[section]
	if value == nil {
		l.remove(m, name)
		return true
	}
	text := member(name, value)
	if old := m.byName[name]; old != nil && len(text) <= old.size-2 {
		l.write(old.at+1, padded(text, old.size-2))
		return true
	}
	l.remove(m, name)
	at := m.end
	l.write(at, m.add(name, text))
	l.used += m.end - at
	return m.end <= m.limit
}

func (l *layout) remove(m *lines, name string) {
	ln := m.byName[name]
	if ln == nil {
		return
	}
	delete(m.byName, name)
	l.write(ln.at, padded(nil, ln.size))
	l.used -= ln.size
	ln.size = 0
	if ln != m.order[0] {
		return
	}
	for len(m.order) > 0 && m.order[0].size == 0 {
		m.order = m.order[1:]
	}
	if len(m.order) > 0 {
		l.write(m.order[0].at, []byte(" "))
	}
}

func (l *layout) setVersion(version *body.DataVersion) { l.write(len(opening), versionText(version)) }

// write joins text to the last patch if it follows that.
func (l *layout) write(at int, text []byte) {
	if n := len(l.patches) - 1; n >= 0 && int(l.patches[n].Offset)+len(l.patches[n].Text) == at {
		l.patches[n].Text = append(l.patches[n].Text, text...)
		return
	}
	l.patches = append(l.patches, statefile.Patch{Offset: int64(at), Text: text})
}

func (l *layout) takePatches() []statefile.Patch {
	patches := l.patches
	l.patches = nil
	return patches
}

// isBloated reports whether removals have left the file mostly spaces.
func (l *layout) isBloated() bool { return l.size > maxBloat*(l.used+len(l.maps)*minRoom) }
