// Command http serves and fetches HTTP over RDMA, with net/http on rdmanet.
//
//	http -listen :8080
//	http http://192.0.2.1:8080/hello
//
// The traffic is neither authenticated nor encrypted.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/pureverbs/pureverbs/rdmanet"
)

func main() {
	log.SetFlags(0)
	address := flag.String("listen", "", "serve on `host:port`")
	flag.Parse()
	switch {
	case *address != "" && flag.NArg() == 0:
		l, err := rdmanet.Listen(*address)
		if err != nil {
			log.Fatal(err)
		}
		log.Println("listening on", l.Addr())
		log.Fatal(serve(l))
	case *address == "" && flag.NArg() == 1:
		if err := fetch(rdmanet.Config{}, flag.Arg(0), os.Stdout); err != nil {
			log.Fatal(err)
		}
	default:
		log.Println("usage: http -listen host:port | http URL")
		os.Exit(2)
	}
}

func serve(l net.Listener) error {
	server := http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "%s %q over RDMA, from %s\n", r.Method, r.URL.Path, r.RemoteAddr)
		}),
	}
	return server.Serve(l)
}

func fetch(config rdmanet.Config, url string, out io.Writer) error {
	client := http.Client{
		Timeout: 30 * time.Second,
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return config.Dial(ctx, address)
			},
		},
	}
	defer client.CloseIdleConnections()
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %q", response.Status)
	}
	_, err = io.Copy(out, response.Body)
	return err
}
