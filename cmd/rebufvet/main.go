// Rebufvet proves which gRPC methods are safe to scope with rebuf, and finds misuse of
// rebuf's Buffers, Loans and scopes.
//
// Usage:
//
//	rebufvet [-json] [-all] [-strict] [-method NAME] [-assume FILE] packages...
//
// It analyses the whole program that the packages reach, which need not import rebuf yet.
// Each method is judged safe, keeps, unknown or nothing borrowed.
//
// The exit status is 1 if a scoped method keeps borrowed memory or there is a misuse, 2 if
// the packages do not load, and otherwise 0.
//
// See https://github.com/rebuf/rebuf/blob/main/docs/rebufvet.md.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/verdict"
)

// The exit statuses.
const (
	exitClean  = 0
	exitFaults = 1
	exitError  = 2
)

func main() {
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

type command struct {
	request  verdict.Request
	json     bool
	strict   bool
	assume   string
	patterns []string
}

func run(args []string, stdout, stderr io.Writer) int {
	cmd, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return exitClean
	}
	if err != nil {
		return exitError
	}
	report, err := cmd.check()
	if err == nil {
		err = cmd.write(stdout, report)
	}
	if err != nil {
		fmt.Fprintln(stderr, "rebufvet:", err)
		return exitError
	}
	if report.Fails(cmd.strict) {
		return exitFaults
	}
	return exitClean
}

// parse reads the arguments, and explains any error on stderr.
func parse(args []string, stderr io.Writer) (*command, error) {
	var cmd command
	flags := flag.NewFlagSet("rebufvet", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.BoolVar(&cmd.json, "json", false, "write the report as JSON")
	flags.BoolVar(&cmd.request.All, "all", false, "judge every registered method, and print the options for the safe ones")
	flags.BoolVar(&cmd.strict, "strict", false, "also exit with 1 if a scoped method is unknown")
	flags.StringVar(&cmd.request.Method, "method", "", "judge only the method of this `name`, scoped or not")
	flags.StringVar(&cmd.assume, "assume", "", "read contracts from this `file`, with lines such as\n"+
		"reads (*example.com/kv.Store).Put it copies the value")
	flags.Usage = func() {
		fmt.Fprintln(stderr, "usage: rebufvet [-json] [-all] [-strict] [-method NAME] [-assume FILE] packages...")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	cmd.patterns = flags.Args()
	isFlag := func(arg string) bool { return strings.HasPrefix(arg, "-") }
	if len(cmd.patterns) == 0 || slices.ContainsFunc(cmd.patterns, isFlag) {
		flags.Usage()
		return nil, errors.New("want flags, and then packages")
	}
	return &cmd, nil
}

func (cmd *command) check() (*verdict.Report, error) {
	contracts := contract.BuiltIn()
	if cmd.assume != "" {
		text, err := os.ReadFile(cmd.assume)
		if err != nil {
			return nil, err
		}
		if err := contracts.Add(cmd.assume, string(text)); err != nil {
			return nil, err
		}
	}
	source, err := program.Load("", cmd.patterns...)
	if err != nil {
		return nil, err
	}
	return verdict.Check(source.Program(source.Roots...), contracts, cmd.request)
}

func (cmd *command) write(w io.Writer, report *verdict.Report) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	shortenFiles(report, dir)
	if !cmd.json {
		_, err := io.WriteString(w, format(report))
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
