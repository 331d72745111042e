package contracts

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
)

var (
	errKept    = errors.New("a payload is still reachable")
	errNotKept = errors.New("a payload was not kept")
	errWritten = errors.New("a payload was written to")
	errLate    = errors.New("a payload was used after the call")
	errNoLoad  = errors.New("no argument carries a payload")
	errNoDst   = errors.New("no parameter is a byte slice")
	errFailed  = errors.New("the call failed")
)

// collections is more than enough: a sync.Pool may hold a stale reference for two,
// and a goroutine that has done its work may need a turn to end.
const collections = 6

// A trial is one call of a function.
type trial struct {
	probe
	fn       any
	receiver any // a func(*kit) T, or nil
	effect   contract.Effect
	size     int
	dst      int // the index of the parameter that is appended to, for Appends
	nilDst   bool
	unless   []contract.Hook
	failing  bool
}

// check makes the call, and reports how it breaks the effect.
func (r trial) check(t *testing.T) error {
	k := &kit{t: t, size: r.size, plainText: r.sharesStrings}
	defer k.close()
	results, err := r.call(k)
	if err != nil {
		return err
	}
	k.forget(contract.SelfMethods...)
	for _, hook := range r.unless {
		k.forget(hook.Path + "." + hook.Name)
	}
	if r.effect == contract.Keeps {
		n := collections
		if r.pool {
			n = 1
		}
		for range n {
			runtime.GC()
		}
		if slices.ContainsFunc(k.payloads, (*payload).isGone) {
			return errNotKept
		}
		return nil
	}
	if r.stale {
		k.close()
	}
	inputs := slices.DeleteFunc(slices.Clone(k.payloads), func(p *payload) bool { return p.isDst })
	if r.effect == contract.Holds {
		results = r.errorsAmong(results) // the others may hold the arguments
	}
	if !collected(inputs) {
		return fmt.Errorf("%w, with spies called through %q", errKept, slices.Sorted(maps.Keys(k.spied)))
	}
	runtime.KeepAlive(results)
	if !r.staleDst && !collected(k.payloads) {
		return errKept
	}
	// A goroutine may have used a payload late and ended, which only its output shows.
	k.close()
	if k.usedLate.Load() || !r.failing && bytes.Contains(k.output(), bytes.Repeat([]byte{poison}, 8)) {
		return errLate
	}
	return nil
}

// errorsAmong returns the results that are errors, after it has closed any rows among the others, as a caller must.
//
//go:noinline
func (r trial) errorsAmong(results []reflect.Value) []reflect.Value {
	var errs []reflect.Value
	for _, result := range results {
		switch v := result.Interface().(type) {
		case *sql.Rows:
			if v != nil {
				ok(v.Close())
			}
		case *sql.Row:
			_ = v.Scan(new(any))
		case error:
			if !r.makesError {
				errs = append(errs, result)
			}
		}
	}
	clear(results)
	return errs
}

func collected(payloads []*payload) bool {
	for range collections {
		if !slices.ContainsFunc(payloads, func(p *payload) bool { return !p.isGone() }) {
			return true
		}
		runtime.GC()
	}
	return false
}

// call is apart from check so that no argument stays on the stack.
//
//go:noinline
func (r trial) call(k *kit) ([]reflect.Value, error) {
	fn := reflect.ValueOf(r.fn)
	args := r.arguments(k)
	if len(k.payloads) == 0 {
		return nil, errNoLoad
	}
	if r.failing {
		k.garble()
	}
	call := fn.Call
	if fn.Type().IsVariadic() {
		call = fn.CallSlice
	}
	results := call(args)
	k.returned.Store(true)

	for _, p := range k.payloads {
		isParameter := slices.ContainsFunc(args, func(arg reflect.Value) bool {
			return arg.Type() == reflect.TypeFor[[]byte]() && arg.Len() > 0 && &arg.Bytes()[0] == &p.data[0]
		})
		// Only what holds its argument may append to it, as Sum does.
		n := cap(p.data)
		if r.effect == contract.Holds {
			n = len(p.data)
		}
		mayWrite := p.isDst || r.effect == contract.Fills && isParameter
		if !mayWrite && !bytes.Equal(p.data[:n], p.original[:n]) {
			return nil, errWritten
		}
		if r.effect != contract.Keeps {
			copy(p.data, bytes.Repeat([]byte{poison}, len(p.data)))
		}
		p.data = nil
	}
	for _, result := range results {
		if err, ok := result.Interface().(error); ok && !r.makesError && !r.failing && !isLastRead(results) {
			return nil, fmt.Errorf("%w: %w", errFailed, err)
		}
	}
	return results, nil
}

// isLastRead reports whether the results are a count of bytes read together with io.EOF.
func isLastRead(results []reflect.Value) bool {
	return len(results) == 2 && results[0].CanInt() && results[0].Int() > 0 &&
		results[1].Equal(reflect.ValueOf(io.EOF))
}

func (r trial) arguments(k *kit) []reflect.Value {
	signature := reflect.TypeOf(r.fn)
	args := make([]reflect.Value, signature.NumIn())
	if r.receiver != nil {
		args[0] = reflect.ValueOf(r.receiver).Call([]reflect.Value{reflect.ValueOf(k)})[0]
		if !r.inReceiver {
			k.keep(args[0].Interface())
		}
	}
	if r.effect == contract.Appends {
		var dst []byte
		if !r.nilDst {
			dst = k.dst()
		}
		args[r.dst] = reflect.ValueOf(dst)
	}
	var given []any
	if r.args != nil {
		given = r.args(k)
	}
	for i := range args {
		switch t := signature.In(i); {
		case args[i].IsValid():
		case len(given) > 0 && reflect.TypeOf(given[0]).AssignableTo(t):
			args[i], given = reflect.ValueOf(given[0]), given[1:]
		default:
			args[i] = k.argument(t)
		}
	}
	if len(given) > 0 {
		k.t.Fatalf("no parameter takes a %T", given[0])
	}
	return args
}

// The linker spells a method as pkg.(*T).M or pkg.T.M.
var linkerName = regexp.MustCompile(`^((?:.*/)?[^./]+)\.(?:\(?(\*?)(\w+)(\[\.\.\.\])?\)?\.)?(\w+)(?:\[\.\.\.\])?$`)

// A name is that of a function's own code, so a probe cannot claim to be for another.
type name struct{ pkg, star, receiver, typeParameters, function string }

func nameOf(fn any) name {
	parts := linkerName.FindStringSubmatch(runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name())
	return name{parts[1], parts[2], parts[3], strings.Replace(parts[4], "...", "T", 1), parts[5]}
}

// String spells the name as contracts do.
func (n name) String() string {
	if n.receiver == "" {
		return n.pkg + "." + n.function
	}
	return "(" + n.star + n.pkg + "." + n.receiver + n.typeParameters + ")." + n.function
}

// dstIndex finds the parameter named dst, or else the first byte slice, counting any receiver.
// Only the source has the names.
func (n name) dstIndex() (int, error) {
	pkg, err := build.Import(n.pkg, ".", 0)
	if err != nil {
		return 0, err
	}
	for _, filename := range pkg.GoFiles {
		path := filepath.Join(pkg.Dir, filename)
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return 0, err
		}
		if signature := n.signatureIn(file); signature != nil {
			i, found := 0, -1
			if n.receiver != "" {
				i++
			}
			for _, field := range signature.Params.List {
				for _, id := range field.Names {
					if types.ExprString(field.Type) == "[]byte" && (found < 0 || id.Name == "dst") {
						found = i
					}
					i++
				}
			}
			if found >= 0 {
				return found, nil
			}
		}
	}
	return 0, errNoDst
}

func (n name) signatureIn(file *ast.File) *ast.FuncType {
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if node.Recv != nil {
				receiver = strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*")
			}
			if receiver == n.receiver && node.Name.Name == n.function {
				return node.Type
			}
		case *ast.TypeSpec:
			if face, ok := node.Type.(*ast.InterfaceType); ok && node.Name.Name == n.receiver {
				for _, method := range face.Methods.List {
					if len(method.Names) == 1 && method.Names[0].Name == n.function {
						return method.Type.(*ast.FuncType)
					}
				}
			}
		}
	}
	return nil
}
