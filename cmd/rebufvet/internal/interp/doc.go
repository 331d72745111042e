// Package interp finds late uses of borrowed memory, by abstract interpretation of SSA.
//
// It runs a handler on all inputs at once. A value is the set of things that it may refer
// to: an object that this call made, a loan, or memory outside the call. A state holds the
// values of the variables and objects at one point. States that differ in what matters, such
// as whether a Recv failed, are kept apart; the rest are joined, so that loops end.
//
// A loan is memory that expires when it has lost its last holder: the call, a stream, a
// scope, a Buffer or a Loan. Every reference to it is then marked, and reading or writing
// through a marked one is a fault. A loan that other code can reach, because it is in shared
// memory or a goroutine uses it, has an exposure, and expiring with one is a fault too.
//
// What NewIn, MakeIn and CloneIn return is an object and a loan at once.
//
// Calls are followed wherever their arguments lead to a loan. What cannot be followed makes
// an exposure that is in doubt, and so an unclear finding in place of a fault.
//
// A goroutine is run to its end where it is started, and its effects are joined into its
// starter's state. It is run again whenever something that it has read changes.
package interp
