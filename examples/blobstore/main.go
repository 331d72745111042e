// Blobstore is a file server and client on the google.bytestream.ByteStream
// API. It moves files of any size while allocating next to nothing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/blobstore/blobs"
)

const defaultAddress = "127.0.0.1:7431"

// window is how far a sender may run ahead of a slow disk, and so bounds the
// frames that the receiver holds. Left alone, gRPC grows it to 16 MiB.
const window = 4 << 20

const usage = `Usage:
  blobstore serve [flags] FOLDER       serve the files in FOLDER, creating it if need be
  blobstore put   [flags] FILE [NAME]  upload FILE; NAME defaults to its base name
  blobstore get   [flags] NAME [FILE]  download NAME; FILE defaults to its base name

Flags:
  -addr HOST:PORT   where to listen or connect (default ` + defaultAddress + `)
  -cert FILE        for serve: use TLS, with this PEM certificate; needs -key
  -key FILE         for serve: the certificate's PEM private key
  -ca FILE          for put and get: use TLS, and trust the PEM certificates in FILE
  -debug HOST:PORT  for serve: where to show rebuf's debug page, at /debug/rebuf
  -stock            turn rebuf off, to compare
`

// A usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

// A command is a parsed command line.
type command struct {
	action       func(context.Context, command) error
	address      string
	debugAddress string // empty for no debug page
	operands     []string
	tls          tlsFiles
	recycler     *rebuf.Recycler // nil under -stock
	console      io.Writer       // takes progress and reports
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills the process
	cmd, err := parse(os.Args[1:], os.Stderr)
	if err == nil {
		cmd.recycler.Install() // before anything uses gRPC
		err = cmd.action(ctx, cmd)
	}

	var mistake usageError
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case errors.As(err, &mistake):
		fmt.Fprintf(os.Stderr, "blobstore: %v\n\n%s", err, usage)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "blobstore:", err)
		os.Exit(1)
	}
}

func parse(args []string, console io.Writer) (command, error) {
	if len(args) == 0 {
		return command{}, usageError("missing command")
	}
	var action func(context.Context, command) error
	maxOperands := 2
	switch args[0] {
	case "serve":
		action, maxOperands = serve, 1
	case "put":
		action = put
	case "get":
		action = get
	case "help", "-h", "-help", "--help":
		return command{}, flag.ErrHelp
	default:
		return command{}, usageError(fmt.Sprintf("unknown command %q", args[0]))
	}

	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	address := flags.String("addr", defaultAddress, "")
	var debugAddress string
	var files tlsFiles
	if args[0] == "serve" {
		flags.StringVar(&debugAddress, "debug", "", "")
		flags.StringVar(&files.certificate, "cert", "", "")
		flags.StringVar(&files.key, "key", "", "")
	} else {
		flags.StringVar(&files.authorities, "ca", "", "")
	}
	stock := flags.Bool("stock", false, "")
	if err := flags.Parse(args[1:]); errors.Is(err, flag.ErrHelp) {
		return command{}, err
	} else if err != nil {
		return command{}, usageError(err.Error())
	}
	if flags.NArg() == 0 || flags.NArg() > maxOperands {
		return command{}, usageError(fmt.Sprintf("wrong number of arguments to %s; flags go before them", args[0]))
	}
	if _, port, err := net.SplitHostPort(*address); err != nil || port == "" {
		return command{}, usageError(fmt.Sprintf("-addr %q is not HOST:PORT", *address))
	}
	if (files.certificate == "") != (files.key == "") {
		return command{}, usageError("-cert and -key go together")
	}

	cmd := command{action: action, address: *address, debugAddress: debugAddress, operands: flags.Args(), tls: files, console: console}
	opts := []rebuf.Option{rebuf.WithScopes(blobs.ScopedMethods()...)}
	if debugAddress != "" {
		opts = append(opts, rebuf.WithSurvey(), rebuf.WithSampling(1000, nil))
	}
	if !*stock {
		cmd.recycler = rebuf.New(opts...)
	}
	return cmd, nil
}
