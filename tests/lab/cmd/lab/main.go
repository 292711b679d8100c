//go:build linux

// Lab boots a guest with Soft-RoCE and gives a shell in it, or runs one command
// and exits with its status. pureverbs and the C peers are on the guest's PATH.
//
//	go run ./tests/lab/cmd/lab [-k 6.1] [-t 60s] [-put FILE]... [command [argument...]]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/pureverbs/pureverbs/tests/lab"
)

type options struct {
	kernel  string
	timeout time.Duration
	bare    bool
	files   []string
}

func main() {
	var o options
	flag.StringVar(&o.kernel, "k", lab.DefaultKernel, "kernel `series`: "+strings.Join(lab.Kernels(), " or "))
	flag.DurationVar(&o.timeout, "t", 0, "kill the command after this long")
	flag.BoolVar(&o.bare, "bare", false, "do not build pureverbs and the C peers")
	flag.Func("put", "put this executable `file` on the guest's PATH (may repeat)", func(path string) error {
		path, err := filepath.Abs(path)
		o.files = append(o.files, path)
		return err
	})
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: lab [flags] [command [argument...]]")
		flag.PrintDefaults()
	}
	flag.Parse()

	err := run(o, flag.Args())
	if exit, ok := errors.AsType[*lab.ExitError](err); ok {
		os.Exit(exit.Status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(o options, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if err := lab.Check(); err != nil {
		return err
	}
	bin, err := lab.NewBin()
	if err != nil {
		return err
	}
	defer bin.Close()
	if !o.bare {
		if err := bin.Standard(ctx); err != nil {
			return err
		}
	}
	for _, path := range o.files {
		if err := bin.File(filepath.Base(path), path); err != nil {
			return err
		}
	}
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}

	const stdin = 0
	interactive := len(args) == 0 && term.IsTerminal(stdin)
	if interactive {
		fmt.Fprintf(os.Stderr, "Booting Linux %s with rxe0 at 192.0.2.1. Exit the shell to stop it.\n", o.kernel)
	}
	g, err := lab.Boot(ctx, lab.Config{Kernel: o.kernel, Bin: bin})
	if err != nil {
		return err
	}
	defer g.Close()

	cmd := lab.Cmd{Args: args, Dir: dir, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if len(args) == 0 {
		cmd.Args = []string{"bash", "--norc"}
	}
	if interactive {
		cmd.Rows, cmd.Cols = 24, 80
		if cols, rows, err := term.GetSize(stdin); err == nil && rows > 0 {
			cmd.Rows, cmd.Cols = uint16(rows), uint16(cols)
		}
		cmd.Env = []string{"TERM=" + os.Getenv("TERM"), "PS1=lab-" + o.kernel + `:\w# `}
		state, err := term.MakeRaw(stdin)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(stdin, state) }()
	}
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	return g.Run(ctx, cmd)
}
