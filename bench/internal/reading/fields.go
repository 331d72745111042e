package reading

import (
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/bench/internal/benchpb"
)

func traces(m *benchpb.Traces) (sum uint64) {
	for _, origin := range m.GetOrigins() {
		sum += attributes(origin.GetResource().GetAttributes()) + length(origin.GetSchema())
		for _, library := range origin.GetLibraries() {
			sum += length(library.GetName().GetName()) + length(library.GetName().GetVersion()) + length(library.GetSchema())
			for _, s := range library.GetSpans() {
				sum += span(s)
			}
		}
	}
	return sum
}

func span(s *benchpb.Span) uint64 {
	sum := length(s.GetTrace()) + length(s.GetId()) + length(s.GetState()) + length(s.GetParent()) + length(s.GetName())
	sum += uint64(s.GetKind()) + s.GetStart() + s.GetEnd() + uint64(s.GetFlags()) + attributes(s.GetAttributes())
	sum += length(s.GetOutcome().GetMessage()) + uint64(s.GetOutcome().GetCode())
	for _, event := range s.GetEvents() {
		sum += event.GetTime() + length(event.GetName()) + attributes(event.GetAttributes())
	}
	return sum
}

func attributes(list []*benchpb.Attribute) (sum uint64) {
	for _, a := range list {
		sum += length(a.GetKey()) + attributeValue(a.GetValue())
	}
	return sum
}

func attributeValue(v *benchpb.AttributeValue) (sum uint64) {
	switch kind := v.GetKind().(type) {
	case *benchpb.AttributeValue_Text:
		return length(kind.Text)
	case *benchpb.AttributeValue_Flag:
		return flag(kind.Flag)
	case *benchpb.AttributeValue_Integer:
		return uint64(kind.Integer)
	case *benchpb.AttributeValue_Real:
		return uint64(kind.Real)
	case *benchpb.AttributeValue_List:
		for _, element := range kind.List.GetValues() {
			sum += attributeValue(element)
		}
	}
	return sum
}

func object(m *benchpb.Object) (sum uint64) {
	for key, v := range m.GetFields() {
		sum += length(key) + value(v)
	}
	return sum
}

func value(v *benchpb.Value) (sum uint64) {
	switch kind := v.GetKind().(type) {
	case *benchpb.Value_Number:
		return uint64(kind.Number)
	case *benchpb.Value_Text:
		return length(kind.Text)
	case *benchpb.Value_Flag:
		return flag(kind.Flag)
	case *benchpb.Value_Object:
		return object(kind.Object)
	case *benchpb.Value_Array:
		for _, element := range kind.Array.GetValues() {
			sum += value(element)
		}
	}
	return sum
}

func wellKnownStruct(m *structpb.Struct) (sum uint64) {
	for key, v := range m.GetFields() {
		sum += length(key) + wellKnownValue(v)
	}
	return sum
}

func wellKnownValue(v *structpb.Value) (sum uint64) {
	switch kind := v.GetKind().(type) {
	case *structpb.Value_NumberValue:
		return uint64(kind.NumberValue)
	case *structpb.Value_StringValue:
		return length(kind.StringValue)
	case *structpb.Value_BoolValue:
		return flag(kind.BoolValue)
	case *structpb.Value_StructValue:
		return wellKnownStruct(kind.StructValue)
	case *structpb.Value_ListValue:
		for _, element := range kind.ListValue.GetValues() {
			sum += wellKnownValue(element)
		}
	}
	return sum
}
