package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

const source = `package m

import "io"

// Comments are not API.
const Limit = 1 << 4

var ErrFull, hidden error

type base struct{}

func (base) Promoted() {}

type Box[T any] struct {
	base
	Value  T "json"
	secret int
}

func (b *Box[T]) Fill(src io.Reader) error { return nil }
func (b Box[T]) Len() int                  { return 0 }
func (b Box[T]) private()                  {}

type Sink interface{ Drain() }

func New(sizes ...int) *Box[int] { return nil }
`

const want = `package example.test/m

type Box[T any] struct
field Box.Value T json
func (*Box) Fill(src io.Reader) error
func (Box) Len() int
func (Box) Promoted()
var ErrFull error
const Limit untyped int = 16
func New(sizes ...int) *Box[int]
type Sink interface{Drain()}
`

func TestListsOnlyWhatIsPublic(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":              {Data: []byte("module example.test/m\n\ngo 1.25.0\n")},
		"m.go":                {Data: []byte(source)},
		"internal/a/a.go":     {Data: []byte("package a\n\nconst A = 1\n")},
		"examples/b/b.go":     {Data: []byte("package b\n\nconst B = 1\n")},
		"command/main.go":     {Data: []byte("package main\n\nconst C = 1\n\nfunc main() {}\n")},
		"onlytests/d_test.go": {Data: []byte("package d\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := printAPI(&got, dir); err != nil || got.String() != want {
		t.Errorf("got %v and:\n%s\nwant:\n%s", err, &got, want)
	}
}
