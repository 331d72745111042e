// Package records is a generated service whose request has the oneof, map, list of numbers and Any
// that a Blob lacks.
package records
