package compare

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A node is a leaf that holds text, or a branch with named kids. A name in
// brackets is a fact about the encoding, and not a member.
type node struct {
	text string // of a branch, its two brackets
	kids map[string]*node
}

func leaf(value any) *node { return &node{text: fmt.Sprint(value)} }

func branch(brackets string) *node { return &node{text: brackets, kids: map[string]*node{}} }

// add keeps a second kid of the same name, so that a repeat is a difference.
func (n *node) add(name string, kid *node) {
	if n.kids[name] == nil {
		n.kids[name] = kid
		return
	}
	name += " (again)"
	if n.kids[name] == nil || n.kids[name].kids == nil {
		n.kids[name] = branch("[]")
	}
	repeats := n.kids[name].kids
	repeats[strconv.Itoa(len(repeats))] = kid
}

func (n *node) String() string {
	switch {
	case n == nil:
		return Absent
	case n.kids == nil:
		return n.text
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(n.kids)) {
		parts = append(parts, name+":"+n.kids[name].String())
	}
	return n.text[:1] + strings.Join(parts, " ") + n.text[1:]
}

// frameTree opens a reply to request or, if that is nil, a request.
func frameTree(request, f *protocol.Frame) *node {
	root := branch("{}")
	root.add("codec", leaf(f.Codec))
	root.add("language", leaf(f.Language))
	root.add("flag", leaf(f.Flag))
	code := f.Code
	if request != nil {
		code = request.Code
		root.add("opaque", agreement(f.Opaque == request.Opaque, "the request's", f.Opaque))
	}
	if f.Remark != nil {
		root.add("remark", leaf(string(f.Remark)))
	}
	fields := branch("{}")
	for key, value := range f.Fields.All() {
		fields.add(key, leaf(value))
	}
	// Only a JSON header can tell no fields from an empty map of them.
	if f.Codec == protocol.JSON && len(f.Fields) == 0 {
		root.add("(empty fields)", agreement(f.Fields == nil, "left out", "written"))
	}
	root.add("fields", fields)
	if len(f.Body) > 0 {
		root.add("body", bodyTree(code, f.Body))
	}
	relate(code, f, root)
	return root
}

func agreement(holds bool, agreed string, otherwise any) *node {
	if holds {
		return leaf(agreed)
	}
	return leaf(otherwise)
}

// relate restates the fields whose values follow from the frame's own body.
func relate(code protocol.Code, f *protocol.Frame, root *node) {
	fields := root.kids["fields"].kids
	beyond := func(field, table string) {
		total, ok := protocol.ParseInt([]byte(f.Fields.Get(field)))
		if body := root.kids["body"]; ok && body != nil && body.kids[table] != nil {
			fields[field] = leaf(fmt.Sprintf("those listed and %d", total-int64(len(body.kids[table].kids))))
		}
	}
	switch code {
	case protocol.RegisterBroker:
		if crc := fields["bodyCrc32"]; crc != nil {
			fields["bodyCrc32"] = agreement(crc.text == fmt.Sprint(message.CRC(f.Body)), "the body's", crc.text)
		}
	case protocol.GetAllTopicConfig:
		beyond("totalTopicNum", "topicConfigTable")
	case protocol.GetAllSubscriptionGroupConfig:
		beyond("totalGroupNum", "subscriptionGroupTable")
	case protocol.GetBrokerRuntimeInfo:
		openFigures(root)
	case protocol.GetBrokerConsumeStats:
		relateTotals(root.kids["body"])
	case protocol.ConsumeMessageDirectly:
		if !f.IsResponse() {
			root.kids["body"] = recordsTree(f.Body)
		}
	case protocol.PushReplyMessageToClient:
		openPush(fields, f)
	case protocol.GetBrokerConfig:
		if version := fields["version"]; version != nil {
			if value, err := fastjson.Parse([]byte(version.text)); err == nil {
				fields["version"] = jsonTree("dataVersion", value)
			}
		}
	}
}

func bodyTree(request protocol.Code, body []byte) *node {
	switch request {
	case protocol.PullMessage, protocol.LitePullMessage, protocol.QueryMessage, protocol.ViewMessageByID, protocol.PopMessage, protocol.PeekMessage:
		return recordsTree(body)
	case protocol.CheckTransactionState:
		tree := recordsTree(body)
		// Each check stores a copy, on the broker's timer.
		if half := tree.kids["0"]; half != nil && half.kids["storeTimestamp"] != nil {
			half.kids["releaseTimestamp"] = half.kids["storeTimestamp"]
			delete(half.kids, "storeTimestamp")
		}
		return tree
	case protocol.GetTimerCheckPoint:
		return checkpointTree(body)
	case protocol.GetBrokerConfig, protocol.GetNamesrvConfig, protocol.GetControllerConfig:
		settings := branch("{}")
		for line := range strings.Lines(string(body)) {
			key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			settings.add(key, leaf(value))
		}
		return settings
	}
	value, err := fastjson.Parse(body)
	if err != nil {
		return bytesLeaf(body)
	}
	tree := jsonTree("", value)
	if tree.kids != nil {
		// The Go client cuts some bodies at their commas and colons.
		tree.add("(layout)", agreement(compact(body), "compact", "spaced"))
	}
	return tree
}

func bytesLeaf(b []byte) *node {
	if len(b) > 64 {
		return leaf(fmt.Sprintf("%d bytes, %q..., SHA-256 %x", len(b), b[:16], sha256.Sum256(b)))
	}
	return leaf(strconv.Quote(string(b)))
}

// compact reports whether JSON text has no white space outside its strings.
func compact(text []byte) bool {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c <= ' ' && !quoted:
			return false
		}
	}
	return true
}

// sets names the arrays that Java fills from a hash table, and the member that
// identifies an item of each. A plain item is its own identity.
var sets = map[string]string{
	"brokerDatas": "brokerName", "queueDatas": "brokerName", "connectionSet": "clientId",
	"topicList": "", "consumerIdList": "", "lockOKMQSet": "", "tagsSet": "", "codeSet": "", "subscriptionDataSet": "",
	"syncStateSet": "", "inSyncReplicas": "brokerId", "notInSyncReplicas": "brokerId",
	tableOfSets: "", "messageQueueAssignments": "messageQueue", "groupList": "", tableOfProducers: "clientId",
}

// tableOfSets stands in for the name of each array in a table whose keys are users' names.
const tableOfSets = "*"

// tableOfProducers does the same for each producer group's members.
const tableOfProducers = "*producers"

func jsonTree(name string, v fastjson.Value) *node {
	switch v.Kind {
	case fastjson.Array:
		list := branch("[]")
		identity, isSet := sets[name]
		for i, item := range v.Items {
			key := strconv.Itoa(i)
			if isSet {
				if id, ok := item.Get(identity); ok {
					key = keyText(id)
				} else {
					key = keyText(item)
				}
			}
			role := ""
			if id, ok := firstKey(item); ok && name == progressList {
				key, role = id, progressList
			}
			list.add(key, jsonTree(role, item))
		}
		return list
	case fastjson.Object:
		return objectTree(name, v)
	}
	return leaf(v.String())
}

func objectTree(name string, v fastjson.Value) *node {
	object := branch("{}")
	bare := 0
	for _, m := range v.Members {
		key := keyText(m.Key)
		if key == "topicSynFlag" { // The value is still compared, under its later name.
			object.add("(topicSysFlag's name)", leaf(key))
			key = "topicSysFlag"
		}
		role := key
		switch {
		case name == "clusterAddrTable", name == "groupTopicMap":
			role = tableOfSets
		case name == "data":
			role = tableOfProducers
		case name == progressList && m.Value.Kind == fastjson.Array:
			role = progressList
		}
		object.add(key, jsonTree(role, m.Value))
		if m.Key.Kind != fastjson.String {
			bare++
		}
	}
	if bare > 0 {
		object.add("(bare keys)", agreement(bare == len(v.Members), "all", bare))
	}
	// The two halves of a data version identify it only together.
	counter, timestamp := object.kids["counter"], object.kids["timestamp"]
	if strings.HasSuffix(name, "ataVersion") && counter != nil && timestamp != nil {
		delete(object.kids, "counter")
		delete(object.kids, "timestamp")
		object.add("counter@timestamp", leaf(counter.String()+"@"+timestamp.String()))
	}
	return object
}

func keyText(key fastjson.Value) string {
	if key.Kind == fastjson.String {
		return key.Text
	}
	return key.Sorted().String()
}

// recordsTree leaves out each record's size, which Parse has checked against its parts.
func recordsTree(body []byte) *node {
	list := branch("[]")
	for len(body) > 0 {
		view, err := message.Parse(body)
		if err != nil {
			list.add("(not a record)", bytesLeaf(body))
			break
		}
		r, properties := view.Record(), branch("{}")
		for name, value := range r.Properties.All() {
			// Java reads properties into a map, where the later of two wins.
			properties.kids[string(name)] = leaf(string(value))
		}
		list.add(strconv.Itoa(len(list.kids)), &node{text: "{}", kids: map[string]*node{
			"magic": leaf(fmt.Sprintf("%08X", view.Magic())), "bodyCRC": leaf(view.BodyCRC()),
			"topic": leaf(r.Topic), "queueId": leaf(r.Queue), "queueOffset": leaf(r.QueueOffset), "logOffset": leaf(r.LogOffset),
			"flag": leaf(r.Flag), "sysFlag": leaf(r.SysFlag), "reconsumeTimes": leaf(r.ReconsumeTimes),
			"bornTimestamp": bornTime(&r), "bornHost": leaf(r.BornHost),
			storeTimeName(&r): leaf(r.StoreTime), "storeHost": leaf(r.StoreHost),
			"preparedTransactionOffset": leaf(r.PreparedOffset), "body": bytesLeaf(r.Body), "properties": properties,
			"(last separator)": agreement(bytes.HasSuffix(r.Properties, []byte{2}), "written", "left out"),
		}})
		body = body[len(view):]
	}
	return list
}
