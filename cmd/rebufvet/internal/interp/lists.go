package interp

import (
	"slices"
)

// union returns a followed by what only b has. Like the other list helpers, it changes neither.
func union[T comparable](a []T, b []T) []T {
	if slices.Equal(a, b) {
		return a
	}
	for _, item := range b {
		a = with(a, item)
	}
	return a
}

func with[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}

func without[T any](list []T, drop func(T) bool) []T {
	if !slices.ContainsFunc(list, drop) {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), drop)
}

func intersection[T comparable](a, b []T) []T {
	return without(a, func(item T) bool { return !slices.Contains(b, item) })
}

func replace[T any](list []T, i int, item T) []T {
	list = slices.Clone(list)
	list[i] = item
	return list
}

// mapped returns the distinct results of change, or list itself if it changes nothing.
func mapped[T comparable](list []T, change func(T) T) []T {
	if !slices.ContainsFunc(list, func(item T) bool { return change(item) != item }) {
		return list
	}
	var changed []T
	for _, item := range list {
		changed = with(changed, change(item))
	}
	return changed
}
