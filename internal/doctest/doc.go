// Package doctest checks that the code in the documentation compiles, and that
// its links lead somewhere.
package doctest
