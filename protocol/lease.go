package protocol

// WaiveLease is Goddard's own request, from a controller to a master that it is about to
// replace. It goes over the master's connection to the controller, and has no header.
const WaiveLease Code = 30010
