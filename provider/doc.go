// Package provider defines what the data paths of all device families share:
// buffers, work requests, completions and their errors.
//
// Package uverbs gives each of these a name of its own, and is the one to
// import. The packages below this one each drive one family.
package provider
