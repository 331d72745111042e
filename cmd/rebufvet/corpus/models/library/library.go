// Package library stands for another module. The interpreter's test gives its functions contracts, as a user would.
package library

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
)

// A Visitor is shown the parts of some data.
type Visitor interface{ Visit(part []byte) }

// Walk shows v the two halves of data.
func Walk(data []byte, v Visitor) {
	v.Visit(data[:len(data)/2])
	v.Visit(data[len(data)/2:])
}

// Options are those of Inspect.
type Options struct{ OnRecord func(*records.Record) }

// Inspect shows a record to the function in the options.
func Inspect(r *records.Record, options *Options) { options.OnRecord(r) }

// Index returns the index of the first element that matches the target, or -1.
func Index(list [][]byte, target []byte, matches func(element, target []byte) bool) int {
	for i, element := range list {
		if matches(element, target) {
			return i
		}
	}
	return -1
}

type checkError []byte

func (checkError) Error() string { return "bad data" }

// Check returns an error that holds the data.
func Check(data []byte) error { return checkError(data) }

type noDatabase struct{}

func (noDatabase) Driver() driver.Driver { return nil }

func (noDatabase) Connect(context.Context) (driver.Conn, error) {
	return nil, errors.New("there is no database")
}

// NoDatabase returns a connector that never connects.
func NoDatabase() driver.Connector { return noDatabase{} }
