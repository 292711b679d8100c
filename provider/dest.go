package provider

import "github.com/pureverbs/pureverbs/internal/region"

// A Dest is where a datagram goes: a QP at the end of an address handle. Only an AH
// makes one. It is a small value, to be copied freely.
type Dest region.Target
