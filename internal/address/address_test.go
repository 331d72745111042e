package address_test

import (
	"reflect"
	"testing"

	"github.com/rebuf/rebuf/internal/address"
)

// These depend on the layout of an interface value.
func TestInterfaceWords(t *testing.T) {
	first, second := new(int), new(int)
	if got, want := address.OfObject(first), reflect.ValueOf(first).Pointer(); got != want {
		t.Errorf("OfObject = %#x, want %#x", got, want)
	}
	if address.OfType(first) != address.OfType(second) || address.OfType(first) == address.OfType(new(string)) {
		t.Error("OfType does not follow the type")
	}
}
