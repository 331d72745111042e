// Package corpus holds small programs for judging rebufvet. Each is a package that exports only
// Run, and its folder is its label:
//
//   - safe: it borrows memory, and never uses any after it has expired;
//   - keeps: a scoped method, an interceptor or stats handler of its server, or a caller of it lets
//     borrowed memory be used after it has expired;
//   - misuse: it breaks a rule of Buffers, Loans, Chunks, Alloc or a client's scope.
//
// In the last two, a comment that says only "fault" ends the line of the late use or the misuse.
// The test confirms every label and every such line by running the program under rebuftest, so
// a new program needs a row in its table.
package corpus
