// Package testpb holds the schemas of rebuf's tests: a small service, and one
// message for each protobuf dialect with a payload in every possible position.
package testpb
