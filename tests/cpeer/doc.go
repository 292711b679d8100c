// Package cpeer runs every operation between pureverbs and a C program on
// libibverbs, in both directions. Its tests run in a lab guest:
//
//	go test ./tests -run TestKernel//cpeer
package cpeer
