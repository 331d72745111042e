// Package contract says what functions do with their arguments, for those that the
// analysis cannot follow or need not: the built-in ones, and the user's.
package contract

import (
	_ "embed"
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// An Effect is what a function does with the memory that its arguments lead to.
type Effect string

// The effects, as a file of contracts spells them.
const (
	Reads Effect = "reads" // until it returns, and its results hold none of it
	Fills Effect = "fills" // as Reads, and writes to its byte slices
	Holds Effect = "holds" // as Reads, but its results may hold it
	Keeps Effect = "keeps" // past its return
	// Appends is as Reads, but it writes its result to the parameter named dst, or else to its
	// first byte slice, and returns that.
	Appends Effect = "appends"
)

// A Contract is a claim about one function or interface method.
type Contract struct {
	Function string // such as "io.Copy", "(*os.File).Write" or "(io.Writer).Write"
	Effect   Effect
	Reason   string
	// Unless lists the code that the function may give its arguments to, which is then looked into.
	Unless []Hook
	// File and Line say where the user wrote it. File is empty in a built-in one.
	File string
	Line int
}

// A Hook is code that a function was given earlier, and calls: the user's implementations of an interface, such as
// database/sql/driver.Stmt, or the functions in the fields of a struct, such as log/slog.HandlerOptions.
type Hook struct {
	Path, Name string
	// AnyModule means that other modules' implementations are looked into too, but for those
	// in the interface's own package. A file spells that unless-any.
	AnyModule bool
}

// SelfMethods names the methods through which a value prints, encodes, decodes or compares itself. Any function with a
// contract may call them on anything that its arguments lead to.
var SelfMethods = []string{
	"String", "GoString", "Error", "Errors", "Format", "LogValue", "MarshalJSON", "MarshalText", "MarshalBinary",
	"AppendText", "MarshalJSONTo", // package json calls these from Go 1.27
	"MarshalLogObject", "MarshalLogArray", "IsZero", "Value", "Scan", "UnmarshalJSON", "UnmarshalText",
}

// A Set holds contracts by function.
type Set map[string]*Contract

//go:embed contracts.txt
var builtIn string

// BuiltIn returns a new Set of the built-in contracts.
func BuiltIn() Set {
	set := Set{}
	if err := set.Add("", builtIn); err != nil {
		panic(err)
	}
	return set
}

var (
	// A name may end in a list of alternatives, as in fmt.{Print,Printf}.
	functionName = regexp.MustCompile(`^((?:\(\*?[^(){}]+\.[^(){}]+\)|[^(){}]+)\.)(?:(\w+)|\{(\w+(?:,\w+)*)\})$`)
	unlessClause = regexp.MustCompile(`^unless(-any)?=([^(){}]+)\.(?:(\w+)|\{(\w+(?:,\w+)*)\})$`)
)

// Add adds the contracts in a file's text, in place of any for the same functions. Each
// line has an effect, a function and a reason. Blank lines and those that start with # are skipped.
func (s Set) Add(filename, text string) error {
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if err := s.addLine(Contract{File: filename, Line: i + 1}, words); err != nil {
			return fmt.Errorf("%s:%d: %w", filename, i+1, err)
		}
	}
	return nil
}

func (s Set) addLine(c Contract, words []string) error {
	c.Effect = Effect(words[0])
	if !slices.Contains([]Effect{Reads, Fills, Appends, Holds, Keeps}, c.Effect) {
		return fmt.Errorf("unknown effect %.40q: want reads, fills, appends, holds or keeps", words[0])
	}
	if len(words) < 2 {
		return fmt.Errorf("want a function and a reason after %q, as in: reads example.com/kv.Put it copies", words[0])
	}
	name := functionName.FindStringSubmatch(words[1])
	if name == nil {
		return fmt.Errorf(
			"malformed function %q: want the form example.com/pkg.Func or (*example.com/pkg.Type).Method",
			words[1],
		)
	}
	reason := words[2:]
	for ; len(reason) > 0 && isUnless(reason[0]); reason = reason[1:] {
		clause := unlessClause.FindStringSubmatch(reason[0])
		if clause == nil {
			return fmt.Errorf("malformed clause %q: want the form unless=example.com/pkg.Type", reason[0])
		}
		for hook := range strings.SplitSeq(clause[3]+clause[4], ",") {
			c.Unless = append(c.Unless, Hook{Path: clause[2], Name: hook, AnyModule: clause[1] != ""})
		}
	}
	c.Reason = strings.TrimLeft(strings.Join(reason, " "), "# ")
	if c.Reason == "" {
		return fmt.Errorf("the contract for %s needs a reason", words[1])
	}
	for last := range strings.SplitSeq(name[2]+name[3], ",") {
		one := c
		one.Function = name[1] + last
		s[one.Function] = &one
	}
	return nil
}

func isUnless(word string) bool {
	return strings.HasPrefix(word, "unless=") || strings.HasPrefix(word, "unless-any=")
}

// standardMethods names the interface methods whose documentation binds every implementation.
var standardMethods = map[string]string{
	"Write([]byte)(int,error)":         "(io.Writer).Write",
	"WriteAt([]byte,int64)(int,error)": "(io.WriterAt).WriteAt",
	"WriteString(string)(int,error)":   "(io.StringWriter).WriteString",
	"Read([]byte)(int,error)":          "(io.Reader).Read",
	"ReadAt([]byte,int64)(int,error)":  "(io.ReaderAt).ReadAt",
	"ReadFrom(io.Reader)(int64,error)": "(io.ReaderFrom).ReadFrom",
	"WriteTo(io.Writer)(int64,error)":  "(io.WriterTo).WriteTo",
	"Close()(error)":                   "(io.Closer).Close",
	"Sum([]byte)([]byte)":              "(hash.Hash).Sum",
}

// Standard returns the contract of the standard interface method that has this name and signature, or nil.
func (s Set) Standard(name string, signature *types.Signature) *Contract {
	return s[standardMethods[name+typeList(signature.Params())+typeList(signature.Results())]]
}

func typeList(tuple *types.Tuple) string {
	var names []string
	for v := range tuple.Variables() {
		names = append(names, strings.ReplaceAll(types.Unalias(v.Type()).String(), "uint8", "byte"))
	}
	return "(" + strings.Join(names, ",") + ")"
}

func (c *Contract) String() string {
	return fmt.Sprintf("%s %s: %s", c.Function, c.Effect, c.Reason)
}
