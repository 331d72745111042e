// Package interp finds late uses of borrowed memory, by abstract interpretation of SSA.
//
// It runs a function on all inputs at once. Take this handler:
//
//	func (s *server) Put(ctx context.Context, req *pb.Blob) (*pb.Reply, error) {
//		s.last = req.Data[:8]
//		return &pb.Reply{}, nil
//	}
//
// Decoding the request makes a loan, which the call's scope holds. The value of req.Data refers to that
// loan, and so does a slice of it. The server is memory outside the run, so the store makes the loan
// escape, and that is recorded as an exposure. When the handler succeeds its scope ends, and the loan
// expires. It still has an exposure, so the run reports a fault.
//
// # Terms
//
//   - A ref is one thing that a pointer, slice or interface may refer to: an object that the run made, a
//     loan, or memory outside the run. A value is a set of refs, or has parts that are (value.go).
//   - A name identifies an object, a loan, a scope or a goroutine by where it was made (name.go).
//   - A state holds the values of the variables and objects at one point (state.go). States that differ
//     in what matters are kept apart, and the rest are joined, so that loops end (partition.go).
//   - Twins are arrays that may be the same memory, as a list's and that of an append to it may (arrays.go).
//   - A loan is memory that expires when it has lost its last holder: a scope, a stream, a Buffer or a
//     Loan (loans.go). What NewIn, MakeIn and CloneIn return is an object and a loan at once.
//   - An exposure is a way in which other code may use a loan at any later time (escape.go).
//   - A doubt is the reason why a finding may not be a fault. A fault gives the verdict keeps, and a
//     doubt gives unknown. Whatever the run cannot follow must lead to a doubt, and never to silence.
//   - A model is Go code that stands in for a function, such as NewScope (model_*.go). A contract is a
//     line of text that does so (contracts.go).
//
// # Where to start reading
//
// A run starts in serve.go for a handler, and in client.go for a client. Then exec.go runs blocks,
// instructions.go runs their instructions, and calls.go decides which calls to follow: those whose
// arguments lead to a loan, and those that relevant.go picks. Goroutines are in tasks.go and waits.go.
package interp
