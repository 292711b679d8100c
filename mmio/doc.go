// Package mmio handles memory that Go shares with a device or the kernel:
// mappings outside the Go heap, ordered stores, barriers and doorbells.
//
// It serves the providers and checks nothing. Programs that move data need
// only package uverbs.
package mmio
