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
		edits := distance(strings.ToLower(name), strings.ToLower(candidate))
		if edits < fewest || edits == fewest && candidate < meant { // the registry has no order
			meant, fewest = candidate, edits
		}
	}
	return meant
}

// distance is the edit distance, or anything above maxEdits if it is that much. Leaving out
// the start of the package's name, or all of it, counts as maxEdits.
func distance(name, candidate string) int {
	if strings.HasSuffix(candidate, "."+strings.TrimPrefix(name, "/")) {
		return maxEdits
	}
	return editsUpTo(maxEdits+1, name, candidate)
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
