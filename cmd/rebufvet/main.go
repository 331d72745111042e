// Rebufvet checks which gRPC methods are safe to scope with rebuf, and finds misuse of
// rebuf's Buffers, Loans and scopes.
//
// Usage:
//
//	rebufvet [-json] [-all] [-strict] [-method NAME]... [-assume FILE] packages...
//
// It analyses the whole program that the packages reach, which need not import rebuf yet.
// Each method that the program serves or calls is judged safe, keeps, unknown or nothing borrowed.
//
// A name scopes both sides, so it gets the worst verdict of its handlers and its calls. A call is
// followed from the NewScope or the handler that its context comes from, also through other modules.
// If a method's calls have no scope yet, a safe verdict names the functions that it assumed to open one.
// A verdict of keeps can be a false alarm where a number's value rules the path out, and memory that is
// left shared counts as kept even if nothing reads it. The order of a hand-written chain of interceptors
// is not worked out, so an Abandon in one of its links is not relied on. The rule about finalizers is
// not checked. An error from fmt.Errorf with a %w is taken to hold every error that it was given.
//
// # Flags
//
//	-all          judge every served or called method under both options, and print those that are safe together
//	-method NAME  judge that method under both options; Write or ByteStream/Write will do
//	-strict       also fail if a scoped name is unknown or unused, or if anything is listed as unchecked
//	-assume FILE  read assumptions
//	-json         write methods, misuses, unchecked and options, as internal/verdict/report.go defines them
//
// The exit status is 1 if a scoped method keeps or there is a misuse, and 2 if the packages or the flags
// are wrong. Build tags come from GOFLAGS. Tests are not read.
//
// # Assumptions
//
// Each line has an effect, a name as reports give it, and a reason:
//
//	reads (example.com/kv.Store).{Put,Add} our stores copy the value
//	trust /example.Blobs/Fetch             its tests pass under rebuftest
//
// The effects are:
//
//	reads    the function stores its arguments nowhere, not even in its results or in each other
//	fills    it does the same, and writes to its byte slices
//	appends  it does the same, but writes its result to dst, or else to its first byte slice
//	holds    it keeps nothing, but its results, errors included, may hold its arguments
//	keeps    it uses them after it has returned
//	trust    the method's unknown becomes safe; this never hides keeps
//
// Callbacks are still followed, and so are your own implementations of an interface. After the name,
// unless=example.com/kv.Hook says that the function passes its arguments to your implementations of
// that interface, and unless-any= adds those of other modules.
//
// The repository's docs/checking.md explains the verdicts, and what a safe one rests on.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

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
	// The loaded program stays live while the analysis makes garbage, so collecting less often saves a quarter of the time.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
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
	status := newProgress(stderr)
	cmd.request.Progress = status.show
	report, err := cmd.check()
	status.show("")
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
	flags.BoolVar(&cmd.request.All, "all", false, "judge every method that is served or called, and print the options for the safe ones")
	flags.BoolVar(&cmd.strict, "strict", false, "also exit with 1 if a scoped method is unknown, or something could not be checked")
	flags.Func("method", "judge only the method of this `name`, scoped or not; may be repeated", func(name string) error {
		cmd.request.Methods = append(cmd.request.Methods, name)
		return nil
	})
	flags.StringVar(&cmd.assume, "assume", "", "read contracts from this `file`, with lines such as\n"+
		"reads (*example.com/kv.Store).Put it copies the value")
	flags.Usage = func() {
		fmt.Fprintln(stderr, "usage: rebufvet [-json] [-all] [-strict] [-method NAME]... [-assume FILE] packages...")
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
	assumed, err := cmd.readAssumptions()
	if err != nil {
		return nil, err
	}
	cmd.request.Progress("loading packages")
	source, err := program.Load("", cmd.patterns...)
	if err != nil {
		return nil, err
	}
	return verdict.Check(source.Program(source.Roots...), assumed, cmd.request)
}

func (cmd *command) readAssumptions() (verdict.Assumptions, error) {
	if cmd.assume == "" {
		return verdict.ReadAssumptions("", "")
	}
	text, err := os.ReadFile(cmd.assume)
	if err != nil {
		return verdict.Assumptions{}, err
	}
	return verdict.ReadAssumptions(cmd.assume, string(text))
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
