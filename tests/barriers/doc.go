// Package barriers checks the order of stores, barriers and doorbells in the
// machine code of the mlx5 data path, for amd64 and arm64. No test that runs the
// code could: neither a simulated device nor an emulated CPU reorders as a bus does.
package barriers
