// Package tests runs the project's kernel tests in the lab, and reports each as a
// subtest of TestKernel. docs/testing.md explains how to run and add them.
package tests
