// Package marshallers tests rebuf's codec beside other generators' messages and
// other codecs, and measures it on a real schema with no payloads.
package marshallers
