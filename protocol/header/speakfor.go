package header

import "github.com/goddard-mq/goddard/protocol"

// SpeakForCode is Goddard's own request, by which a proxy tells a broker that all the requests
// on a connection are one client's. It is made twice: first with an empty header, to get a
// challenge, and then with the client's address and that challenge, under the proxy's signature.
const SpeakForCode protocol.Code = 30005

// SpeakFor is the header of that request, and of the reply to its first form.
type SpeakFor struct{ ClientAddr, Challenge string }

func (h *SpeakFor) bind(b *binder) {
	may(b, "clientAddr", &h.ClientAddr)
	may(b, "challenge", &h.Challenge)
}
