package linked

import "strings"

// maxEdits is how many letters a misspelling may add, drop or replace, apart from their case.
const maxEdits = 2

// Correction returns the method that name was probably meant to be. It returns "" if name
// is linked, or is like none that is: a hand-written service has no descriptor.
func Correction(name string) (meant string) {
	if Find(name) != nil {
		return ""
	}
	fewest := maxEdits + 1
	for candidate := range Methods {
		given, lower := strings.ToLower(name), strings.ToLower(candidate)
		edits := editsUpTo(maxEdits+1, given, lower)
		if strings.HasSuffix(lower, "."+strings.TrimPrefix(given, "/")) { // all or the start of the package is missing
			edits = maxEdits
		}
		if edits < fewest || edits == fewest && candidate < meant { // the registry has no order
			meant, fewest = candidate, edits
		}
	}
	return meant
}

// editsUpTo returns the edit distance of a and b, or limit if that is less.
func editsUpTo(limit int, a, b string) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || limit == 0 {
		return min(len(a)+len(b), limit)
	}
	return 1 + min(editsUpTo(limit-1, a[1:], b[1:]), editsUpTo(limit-1, a[1:], b), editsUpTo(limit-1, a, b[1:]))
}
