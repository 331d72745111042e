package table_test

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

// disturb changes some of m's exported fields, in ways that only Go code can.
func disturb(t *rapid.T, m proto.Message) { disturbValue(t, reflect.ValueOf(m).Elem()) }

func disturbValue(t *rapid.T, v reflect.Value) {
	if !v.CanSet() {
		return
	}
	if v.Kind() != reflect.Struct && !v.IsZero() && rarely(t, 8) {
		v.Set(oddValue(t, v))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Name != "XXX_presence" {
				disturbValue(t, v.Field(i))
			}
		}
	case reflect.Pointer:
		disturbValue(t, v.Elem())
	case reflect.Interface:
		if !v.IsNil() {
			disturbValue(t, v.Elem().Elem())
		}
	case reflect.Slice:
		for i := range min(v.Len(), 4) {
			disturbValue(t, v.Index(i))
		}
	case reflect.Map:
		if rarely(t, 2) && v.Len() > 0 {
			v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
		}
	default:
	}
}

// oddValue returns a value to replace v, which is not zero.
func oddValue(t *rapid.T, v reflect.Value) reflect.Value {
	if rarely(t, 2) {
		return reflect.Zero(v.Type())
	}
	switch v.Kind() {
	case reflect.Slice:
		return v.Slice(0, 0)
	case reflect.Map:
		return reflect.MakeMap(v.Type())
	case reflect.Pointer:
		return reflect.New(v.Type().Elem())
	case reflect.Interface:
		return reflect.Zero(v.Elem().Type())
	case reflect.String:
		return reflect.ValueOf("\xff")
	}
	return v
}
