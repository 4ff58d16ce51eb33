package registrar

// Links says of each name server whether the last attempt to register with it worked.
func (r *Registrar) Links() map[string]bool {
	r.linksMu.Lock()
	defer r.linksMu.Unlock()
	links := make(map[string]bool, len(r.links))
	for addr, l := range r.links {
		l.state.Lock()
		links[addr] = l.up
		l.state.Unlock()
	}
	return links
}
