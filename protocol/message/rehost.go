package message

import "net/netip"

// Rehost gives records laid end to end another store host, from which clients
// make offset message ids. It works in place unless that changes a record's
// size. Anything that is not a record is left as it is.
func Rehost(records []byte, host netip.AddrPort) []byte {
	var resized []byte // the records so far, once one has changed its size
	rest := records
	for {
		v, err := Parse(rest)
		if err != nil {
			break
		}
		if (v.SysFlag()&StoreHostV6 != 0) == host.Addr().Is6() {
			appendHost(v[:v.atStoreTime()+8], host)
			if resized != nil {
				resized = append(resized, v...)
			}
		} else {
			if resized == nil {
				resized = append(make([]byte, 0, len(records)), records[:len(records)-len(rest)]...)
			}
			r := v.Record()
			r.StoreHost = host
			resized = r.AppendTo(resized)
		}
		rest = rest[len(v):]
	}
	if resized == nil {
		return records
	}
	return append(resized, rest...)
}
