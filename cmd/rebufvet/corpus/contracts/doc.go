// Package contracts has only tests. They run each function that has a built-in contract, and
// check that it treats its arguments as the contract says. They are in the corpus's module to
// keep the libraries that they call out of rebufvet's.
package contracts
