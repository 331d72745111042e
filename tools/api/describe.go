package main

import (
	"fmt"
	"go/types"
	"strings"
)

// describe returns a line for each exported name of pkg, in a stable order.
func describe(pkg *types.Package) (lines []string) {
	qualify := types.RelativeTo(pkg)
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.TypeName:
			lines = append(lines, describeType(object, qualify)...)
		case *types.Const:
			lines = append(lines, types.ObjectString(object, qualify)+" = "+object.Val().ExactString())
		default:
			lines = append(lines, types.ObjectString(object, qualify))
		}
	}
	return lines
}

func describeType(name *types.TypeName, qualify types.Qualifier) []string {
	lines := []string{types.ObjectString(name, qualify)}
	if fields, ok := name.Type().Underlying().(*types.Struct); ok {
		if !name.IsAlias() {
			lines[0] = "type " + types.TypeString(name.Type(), qualify) + " struct"
		}
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s",
					name.Name(), field.Name(), types.TypeString(field.Type(), qualify), fields.Tag(i))))
			}
		}
	}
	ofValue := types.NewMethodSet(name.Type())
	for selection := range types.NewMethodSet(types.NewPointer(name.Type())).Methods() {
		method, receiver := selection.Obj(), name.Name()
		if !method.Exported() {
			continue
		}
		if ofValue.Lookup(nil, method.Name()) == nil {
			receiver = "*" + receiver
		}
		signature := strings.TrimPrefix(types.TypeString(method.Type(), qualify), "func")
		lines = append(lines, fmt.Sprintf("func (%s) %s%s", receiver, method.Name(), signature))
	}
	return lines
}
