package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// A usageError is a fault in the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// A span is the values that an integer flag may be given.
type span struct {
	flag     string
	min, max int
}

// checkSpans leaves defaults alone, so that one can stand for "choose".
func checkSpans(cmd *cobra.Command, spans ...span) error {
	for _, s := range spans {
		value, err := cmd.Flags().GetInt(s.flag)
		if err != nil {
			return err
		}
		if f := cmd.Flag(s.flag); f.Changed && (value < s.min || value > s.max) {
			return usagef("-%s (--%s) is %d, and must be from %d to %d", f.Shorthand, f.Name, value, s.min, s.max)
		}
	}
	return nil
}

// A lack is a switch of a stock tool that we do not have.
type lack struct{ short, long, feature string }

// refuse makes cmd know the switches, so as to refuse each by name.
func refuse(cmd *cobra.Command, lacks ...lack) {
	for _, l := range lacks {
		cmd.Flags().BoolP(l.long, l.short, false, "")
		cmd.Flag(l.long).Hidden = true
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, l := range lacks {
			if cmd.Flag(l.long).Changed {
				return usagef("-%s (--%s) is not supported: this tool does not use %s; leave it out at this end", l.short, l.long, l.feature)
			}
		}
		return nil
	}
}

// deviceFlag adds the -d of a command that runs on one device.
func deviceFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVarP(name, "ib-dev", "d", "", "use this `device` (default: the first with an active port)")
}

func jsonFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}
