package compatibility

// A ProxyDifference is a way in which Goddard's proxy answers gRPC calls unlike Java's.
// The tests in conformance/checks/grpc must show each one, and no other.
type ProxyDifference struct{ Name, Reason string }

// ProxyDifferences lists them.
func ProxyDifferences() []ProxyDifference {
	return []ProxyDifference{
		{
			"Routes name the address that the client dialled",
			"Java puts in its own port, and in local mode the broker's host too, so a client behind a port mapping cannot connect. " +
				"If a request has no endpoints, Goddard names the address of its connection.",
		},
		{
			"Routes give each queue its own permission",
			"If a topic has more queues to read than to write, or fewer, Java marks the lowest queue ids as the one-way ones. In fact they are the highest.",
		},
		{
			"A missing topic is created by its first send",
			"While `autoCreateTopicEnable` is on, Goddard gives the topic a route, and a receive on it finds no message. " +
				"Java answers `TOPIC_NOT_FOUND` (40402), so the SDK does not start.",
		},
		{
			"A missing group is created",
			"While `autoCreateSubscriptionGroup` is on, Goddard accepts a new group in both modes. In local mode, Java refuses the consumer's settings.",
		},
		{
			"A topic without a type takes every type",
			"Java treats a topic that has no `message.type` attribute as `NORMAL`, and refuses its FIFO, delayed and transactional messages.",
		},
		{
			"No call depends on earlier settings",
			"Until a client has sent its settings, Java refuses its heartbeats and fails on its receives. " +
				"After a restart of the proxy, that can last five minutes. Goddard serves these calls.",
		},
		{
			"A receive needs no deadline",
			"Java fails on a receive that has no gRPC deadline. Goddard waits for the long-polling time.",
		},
		{
			"Refused settings get a status",
			"Java ends the telemetry stream with only the gRPC error `INVALID_ARGUMENT`. Goddard first sends the status that names the mistake, such as `ILLEGAL_TOPIC` (40002).",
		},
		{
			"A client's mistake is not an internal error",
			"Java answers `INTERNAL_SERVER_ERROR` (50001) to a malformed handle, an unknown transaction, a bad SQL92 filter, a disabled group, an ack of nothing " +
				"and, in cluster mode, a receive of no messages. Goddard answers with a status from 40000 to 40300, and gives the cause.",
		},
		{
			"A batch has a receipt for each message",
			"Java gives a batch one receipt, whose id in local mode is that of none of its messages.",
		},
		{
			"Bodies are delivered uncompressed",
			"Goddard inflates a gzip body before it stores it, and a remoting client's compressed body before it delivers it. " +
				"Java passes the bytes on and calls them all gzip, so the Node.js and Rust SDKs cannot read what a remoting client compressed.",
		},
		{
			"A delay has only the broker's limit",
			"By default, Java's proxy refuses a delay of more than a day, although its broker allows three. Goddard's has such a limit only if you set `maxDelayTimeMills`.",
		},
		{
			"Priorities and lite topics are refused",
			"Goddard answers `NOT_IMPLEMENTED` (50100) to a message that has either, and to a lite subscription. The settings that it gives a consumer have no limits for lite topics.",
		},
	}
}

func (w *writer) proxyDifferences() {
	w.text("### Differences of the gRPC proxy")
	w.text("The [tests of the proxy](conformance.md#grpc) send the same calls to Java's proxy and to Goddard's, in both modes. " +
		"They fail on any difference in a reply or a stored record that is not listed here, apart from the wording of a status. " +
		"[gRPC](grpc.md) also describes what differs over a restart, and across brokers.")
	var lines [][]string
	for _, d := range ProxyDifferences() {
		lines = append(lines, []string{d.Name, d.Reason})
	}
	w.table("Name,How the proxies differ", lines)
}
