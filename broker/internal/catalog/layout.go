package catalog

import (
	"bytes"
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

const (
	opening = "{\n"
	// lineOverhead is the bytes of a line beside its member.
	lineOverhead = 2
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
//
// In a map of maps, each inner map is a row: one line of the outer map, with lines and room
// of its own. A row that has used up its room moves, and gets as much room as it has lines.
type layout struct {
	maps    []*lines
	size    int // of the file
	patches []statefile.Patch
}

// A source is what one of the file's maps is to hold: see [Section].
type source struct {
	name  string
	value func(name string) any
	row   func(name string) (row, key string)
}

// lines is a map in the file.
type lines struct {
	byName map[string]*line
	// order has the lines as the file has them. Its first is live, and is the one without a comma.
	order      []*line
	used       int // by the live lines
	end, limit int // of the lines, and of the room after them
}

// line is a comma or a space, a member with any spaces after it, and a line break.
type line struct {
	at, size int    // size is 0 once the entry is removed
	row      *lines // the map that the member holds, if it is a row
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
func layOut(sources []source, names []string, version *body.DataVersion, unknown []fastjson.Member) ([]byte, *layout) {
	l := new(layout)
	texts := make([][]byte, len(sources))
	for i, s := range sources {
		var m *lines
		texts[i], m = s.lines(names)
		l.maps = append(l.maps, m)
	}
	room := minRoom + l.used()/roomShare
	text := append(make([]byte, 0, l.used()+len(sources)*room+minRoom), opening...)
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
		text = m.enclose(text, sources[i].name, texts[i], room)
	}
	text = append(text, "\n}\n"...)
	l.size = len(text)
	return text, l
}

// lines returns the lines of those names that have a value, at offsets from 0.
func (s source) lines(names []string) (text []byte, m *lines) {
	m = &lines{byName: map[string]*line{}}
	rows := map[string][]string{}
	for _, name := range names {
		if s.row != nil {
			row, _ := s.row(name)
			rows[row] = append(rows[row], name)
		} else if value := s.value(name); value != nil {
			text = append(text, m.add(name, member(name, value), nil)...)
		}
	}
	for _, row := range slices.Sorted(maps.Keys(rows)) {
		if member, inner := s.rowOf(row, rows[row]); inner != nil {
			text = append(text, m.add(row, member, inner)...)
		}
	}
	return text, m
}

// rowOf returns a row as a member, with offsets from 0, or nil if none of its names has a value.
func (s source) rowOf(row string, names []string) ([]byte, *lines) {
	var text []byte
	m := &lines{byName: map[string]*line{}}
	for _, name := range names {
		if value := s.value(name); value != nil {
			_, key := s.row(name)
			text = append(text, m.add(name, member(key, value), nil)...)
		}
	}
	if m.used == 0 {
		return nil, nil
	}
	return m.enclose(nil, row, text, m.used), m
}

// enclose appends the map, whose lines are content, as a member with some room.
func (m *lines) enclose(text []byte, name string, content []byte, room int) []byte {
	text = append(appendKey(text, name), "{\n"...)
	m.limit = m.end + room
	m.shift(len(text))
	return append(padded(append(text, content...), m.limit), '}')
}

func appendKey(text []byte, name string) []byte {
	return append(text, bytes.TrimSuffix(member(name, 0), []byte("0"))...)
}

func (m *lines) shift(by int) {
	m.end, m.limit = m.end+by, m.limit+by
	for _, ln := range m.order {
		ln.at += by
		if ln.row != nil {
			ln.row.shift(by)
		}
	}
}

// add notes a line at the end, and returns its text. row is nil unless the member is one.
func (m *lines) add(name string, member []byte, row *lines) []byte {
	separator := ","
	if len(m.order) == 0 {
		separator = " "
	}
	text := slices.Concat([]byte(separator), member, []byte("\n"))
	if row != nil {
		row.shift(m.end + len(separator))
	}
	ln := &line{m.end, len(text), row}
	m.byName[name], m.order = ln, append(m.order, ln)
	m.end, m.used = m.end+len(text), m.used+len(text)
	return text
}

// set gives a name the value that the source of one of the maps has for it, if any. If it
// finds no room, the layout is of no more use.
func (l *layout) set(section int, s source, name string) (fits bool) {
	m := l.maps[section]
	if s.row == nil {
		return l.put(m, name, name, s.value(name))
	}
	row, key := s.row(name)
	names := []string{name}
	if ln := m.byName[row]; ln != nil {
		if l.put(ln.row, name, key, s.value(name)) && ln.row.used > 0 {
			return true
		}
		names = slices.AppendSeq(names, maps.Keys(ln.row.byName))
		slices.Sort(names)
		l.remove(m, row)
	}
	text, inner := s.rowOf(row, names)
	return inner == nil || l.extend(m, row, text, inner)
}

// put leaves the name out of the map if value is nil or does not fit.
func (l *layout) put(m *lines, name, key string, value any) (fits bool) {
	if value == nil {
		l.remove(m, name)
		return true
	}
	text := member(key, value)
	if old := m.byName[name]; old != nil && len(text) <= old.size-lineOverhead {
		l.write(old.at+1, padded(text, old.size-lineOverhead))
		return true
	}
	l.remove(m, name)
	return l.extend(m, name, text, nil)
}

func (l *layout) extend(m *lines, name string, member []byte, row *lines) (fits bool) {
	at := m.end
	if at+len(member)+lineOverhead > m.limit {
		return false
	}
	l.write(at, m.add(name, member, row))
	return true
}

func (l *layout) remove(m *lines, name string) {
	ln := m.byName[name]
	if ln == nil {
		return
	}
	delete(m.byName, name)
	l.write(ln.at, padded(nil, ln.size))
	m.used -= ln.size
	ln.size, ln.row = 0, nil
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

func (l *layout) used() (bytes int) {
	for _, m := range l.maps {
		bytes += m.used
	}
	return bytes
}

// isBloated reports whether removals have left the file mostly spaces.
func (l *layout) isBloated() bool { return l.size > maxBloat*(l.used()+len(l.maps)*minRoom) }
