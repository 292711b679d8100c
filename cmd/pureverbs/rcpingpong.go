package main

import (
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pureverbs/pureverbs/internal/pingpong"
	"github.com/pureverbs/pureverbs/uverbs"
)

type pingpongFlags struct {
	pingpong.Options
	device, server        string
	tcpPort, gidIndex, sl int
}

func rcPingpongCommand(a *app) *cobra.Command {
	f := pingpongFlags{Options: pingpong.Options{Size: 4096}}
	cmd := &cobra.Command{
		Use:   "ibv_rc_pingpong [server]",
		Short: "Bounce a message between two hosts over a reliable connection",
		Long: `Bounce a message between two hosts over a reliable connection.

With no argument, wait for one client. Either end may be the stock tool, which
on RoCE needs -g. Give both ends the same -s, -m, -n and -c.`,
		Example: `  pureverbs ibv_rc_pingpong                  # on the server
  pureverbs ibv_rc_pingpong 192.0.2.1        # on the client
  pureverbs ibv_rc_pingpong -d mlx5_0 -g 3 -s 65536 -e -c 192.0.2.1`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.resolve(cmd, args); err != nil {
				return err
			}
			return a.withDevice(f.device, func(dev *uverbs.Context) error { return f.run(cmd.Context(), a, dev) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVarP(&f.tcpPort, "port", "p", 18515, "listen on or connect to this TCP `port`")
	deviceFlag(cmd, &f.device)
	flags.IntVarP(&f.Port, "ib-port", "i", 0, "use this `port` of the device (default: the first that is active)")
	flags.VarP((*byteSize)(&f.Size), "size", "s", "`bytes` in a message")
	flags.IntVarP(&f.MTU, "mtu", "m", 1024, "path MTU: 256, 512, 1024, 2048 or 4096 `bytes`")
	flags.IntVarP(&f.RxDepth, "rx-depth", "r", 500, "`number` of receives to keep posted")
	flags.IntVarP(&f.Iters, "iters", "n", 1000, "`number` of round trips")
	flags.IntVarP(&f.sl, "sl", "l", 0, "service `level`")
	flags.BoolVarP(&f.Events, "events", "e", false, "sleep between completions, and do not spin")
	flags.IntVarP(&f.gidIndex, "gid-idx", "g", -1, "local GID `index`, from show_gids; -1 chooses a routable RoCE v2 one")
	flags.BoolVarP(&f.Check, "chk", "c", false, "check the bytes of the last message, and fail if they are wrong")
	flags.DurationVar(&f.Timeout, "timeout", 10*time.Second, "give up on a peer that is silent this long; 0 never does")
	refuse(cmd,
		lack{"o", "odp", "on-demand paging"},
		lack{"O", "iodp", "on-demand paging"},
		lack{"P", "prefetch", "on-demand paging"},
		lack{"t", "ts", "completion timestamps"},
		lack{"j", "dm", "device memory"},
		lack{"N", "new_send", "libibverbs' ibv_wr calls"},
	)
	return cmd
}

// resolve checks the command line, and completes the options from it.
func (f *pingpongFlags) resolve(cmd *cobra.Command, args []string) (err error) {
	if !slices.Contains(mtus, f.MTU) {
		return badMTU(f.MTU)
	}
	if err := needsRealDevice(f.device); err != nil {
		return err
	}
	if f.Timeout < 0 {
		return usagef("--timeout is %v, and must not be negative", f.Timeout)
	}
	if f.Client = len(args) == 1; f.Client {
		if f.server, err = serverName(args[0]); err != nil {
			return err
		}
	}
	if f.gidIndex >= 0 {
		f.GIDIndex = &f.gidIndex
	}
	f.SL = uint8(f.sl)
	return checkSpans(cmd,
		span{"port", 1, 65535}, span{"ib-port", 1, 255}, span{"size", 1, math.MaxInt32}, span{"rx-depth", 1, math.MaxInt32},
		span{"iters", 1, math.MaxInt32}, span{"sl", 0, 15}, span{"gid-idx", -1, 255})
}

func (f *pingpongFlags) run(ctx context.Context, a *app, dev *uverbs.Context) error {
	rc, err := pingpong.NewRC(dev, f.Options)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "  local address:  %v\n", rc.Local())
	var conn net.Conn
	if f.Client {
		conn, err = dialServer(ctx, net.JoinHostPort(f.server, strconv.Itoa(f.tcpPort)), f.Timeout)
	} else {
		conn, err = a.acceptClient(ctx, f.tcpPort)
	}
	if err != nil {
		return err
	}
	peer, err := pingpong.Exchange{Client: f.Client, Local: rc.Local(), Connect: rc.Connect, Timeout: f.Timeout}.Run(ctx, conn)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "  remote address: %v\n", peer)
	elapsed, err := rc.Run(ctx)
	if err != nil {
		return err
	}
	bytes, seconds := 2*int64(f.Size)*int64(f.Iters), elapsed.Seconds()
	fmt.Fprintf(a.stdout, "%d bytes in %.2f seconds = %.2f Mbit/sec\n", bytes, seconds, float64(bytes)*8/1e6/seconds)
	fmt.Fprintf(a.stdout, "%d iters in %.2f seconds = %.2f usec/iter\n", f.Iters, seconds, seconds*1e6/float64(f.Iters))
	return nil
}
