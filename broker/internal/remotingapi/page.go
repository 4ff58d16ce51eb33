package remotingapi

import (
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// maxPage is Java's limit on the entries in one page.
const maxPage = 2000

// page returns the part of a table that a request asks for. A client that holds
// another version gets the first page, and sees from the reply that it must start again.
func page[T any](table map[string]T, version body.DataVersion, asked header.Page) (map[string]T, error) {
	if asked == (header.Page{}) {
		return table, nil
	}
	start, size := int(asked.Start.Value), min(int(asked.Size.Or(maxPage)), maxPage)
	if start < 0 || size <= 0 {
		return nil, protocol.Errorf(protocol.SystemError, "there is no page of %d entries from number %d", size, start)
	}
	if start > 0 {
		var held body.DataVersion
		if text := asked.DataVersion.Value; text != "" {
			if err := fastjson.Unmarshal([]byte(text), &held); err != nil {
				return nil, protocol.Annotate(err, "header field dataVersion")
			}
		}
		if held != version {
			start = 0
		}
	}
	names := slices.Sorted(maps.Keys(table))
	part := map[string]T{}
	for _, name := range names[min(start, len(names)):min(start+size, len(names))] {
		part[name] = table[name]
	}
	return part, nil
}
