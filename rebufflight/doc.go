// Package rebufflight reads and writes Arrow Flight record batches in recycled memory.
// [NewRecordReader] and [NewRecordWriter] replace package flight's functions of the same
// names, for DoGet, DoPut and DoExchange, on servers and clients. The wire is unchanged.
//
// # The rule
//
// A received batch is valid only while Arrow's reference counts say so: until the next
// Next or Read, or, if you call Retain, until your Release. So is everything that points
// into it, such as the result of Int64Values, or a string from a string array's Value.
// Copy those to keep them, with slices.Clone or strings.Clone.
//
// Arrow's default allocator forgives a program that breaks this rule. Here it reads another
// call's bytes, so test with package rebuftest. Forgetting a Release only costs speed.
//
// # Arrow's own readers
//
// Do not scope a method that flight.NewRecordReader reads, as package flightsql's DoPut
// handler and its client's DoGet do. That reader goes on using a message after the next has
// arrived, so dictionaries and retained batches are silently corrupted.
package rebufflight
