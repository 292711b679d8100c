// Package libverbs calls the system's libibverbs and libmlx5 on a fake device,
// in the vocabulary of package uverbs. It needs Linux and cgo. It only
// translates: every decision is the C library's.
package libverbs
