package rdmacm

// PeerHasSRQ returns the flag in the connection request that brought the ID.
func (id *ID) PeerHasSRQ() bool { return id.request.SRQ != 0 }
