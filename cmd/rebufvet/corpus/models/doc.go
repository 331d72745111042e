// Package models compares rebufvet's models of library functions with runs of the real ones.
//
// Each case is a method in one of the two packages below this one. It is given a request, and whatever it returns
// counts as kept. The test here runs each case, and asks the collector whether any part of the request is still
// reachable. The interpreter's test judges the same cases, and fails if a model is used by none.
//
//   - keeps.Found and keeps.Doubted leave a part reachable. The analysis must find a fault in the first, and at
//     least have a doubt about the second.
//   - safe.Cases leave none, and the analysis must find nothing.
package models
