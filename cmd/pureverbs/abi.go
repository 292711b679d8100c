package main

import "github.com/spf13/cobra"

func abiCommand(*app) *cobra.Command { return &cobra.Command{Use: "abi"} }
