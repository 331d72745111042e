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
//
// A method's name is the same for every Flight service, so check all the servers and connections of
// the Recycler. In place of flightsql.Client.DoGet, call client.Client.DoGet, and give its stream to
// [NewRecordReader]. Arrow's own writer is safe in a scoped call.
//
// # Limits
//
//   - Dictionaries, headers, app metadata and descriptors are copied to ordinary memory, and Arrow
//     decompresses into memory from ipc.WithAllocator. A stream that is mostly these gains little.
//   - One retained column or slice holds its batch's whole body.
//   - The bodies of a stream that a unary handler reads are not recycled before that call ends.
//   - Do not scope a method whose stream is wrapped by code that reads ahead, or that gives it a new
//     scope on a context which is not a child of the call's.
//   - rebufvet calls most handlers that read batches unknown.
package rebufflight
