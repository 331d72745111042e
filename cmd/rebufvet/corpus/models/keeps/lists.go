package keeps

import (
	"context"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
)

// These cases have lists that share an array.

func padded(list [][]byte) [][]byte { return append(list, nil) }

var setter = setFirst

func (found) AppendedListStoredThenSet(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	page := &struct{ rows [][]byte }{append(list, nil)}
	page.rows[0] = req.Data
	return list
}

func (found) AppendedListReturnedThenSet(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	padded(list)[0] = req.Data
	return list
}

func (found) AppendedListSetByFunctionValue(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	setter(append(list, nil), req.Data)
	return list
}

func (found) SetBySecondAppend(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	first := padded(list)
	_ = append(list, req.Data)
	return first
}

func (found) SetThroughTwoAppends(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 4)
	padded(padded(list))[0] = req.Data
	return list
}

func (doubted) RefilledThenReslicedPastLength(_ context.Context, req *records.Record) any {
	list := [][]byte{nil, req.Data}
	return padded(list[:0])[:2]
}

func (found) NothingAppendedToNil(_ context.Context, req *records.Record) any {
	names := make([]string, len(req.Text)-len("text"))
	if append([]string(nil), names...) == nil {
		return req.Data
	}
	return nil
}
