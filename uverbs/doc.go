// Package uverbs is RDMA verbs for Linux, with no cgo and no libibverbs.
//
// [Open] gives a [Context] on a device. In it, a [PD] groups registered memory
// ([MR]) with the queue pairs ([QP]) that may use it. Two QPs are connected by
// exchanging their [Endpoint]s. Requests go on a QP's [SendQueue] and
// [RecvQueue], and their outcomes arrive on a [CQ].
//
// Beyond that there are unreliable QPs ([QPType]) with address handles ([AH]) and
// multicast, shared receive queues ([SRQ]), memory windows ([MW]), and asynchronous
// events ([Context.Event]). What a device lacks gives errors.ErrUnsupported.
//
// # Concurrency
//
// Everything that creates, queries, modifies or closes is safe from any
// goroutine. A SendQueue, a RecvQueue and a CQ take no lock: each is for one
// goroutine at a time, and the three may be on different goroutines. Posting and
// polling allocate nothing.
//
// # Closing
//
// Close may be repeated, and wakes whoever waits. It may race with post and
// poll, which then return [ErrClosed]. An object that another depends on refuses
// with [ErrInUse], and names it. Closing the Context closes everything in it.
// Nothing is closed by the garbage collector.
//
// # Errors
//
// The control path returns an [*OpError], and post and poll return preallocated
// errors. Test either with errors.Is, against this package's errors or an errno.
package uverbs
