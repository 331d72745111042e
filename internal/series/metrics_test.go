package series

import (
	"reflect"
	"strings"
	"testing"
)

// eachField sets one number or flag under v at a time, and calls visit with its
// path. A slice gets two elements, both of which must count.
func eachField(v reflect.Value, path string, visit func(path string)) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			eachField(v.Field(i), strings.TrimPrefix(path+"."+v.Type().Field(i).Name, "."), visit)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		eachField(v.Index(0), path+"[0]", visit)
		eachField(v.Index(1), path+"[1]", visit)
	case reflect.Map: // Methods and Traffic, which have their own lists
	case reflect.String: // a type's name, which would make a label with no bound
	case reflect.Bool:
		v.SetBool(true)
		visit(path)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
		visit(path)
	}
	v.SetZero()
}

// wantSources checks which series, if any, each field of S moves. A new field
// fails until it is listed.
func wantSources[S Snapshot](t *testing.T, metrics []Metric[S], want map[string]string) {
	t.Helper()
	var stats S
	eachField(reflect.ValueOf(&stats).Elem(), "", func(path string) {
		var moved []string
		for _, m := range metrics {
			for _, s := range m.Series {
				if s.Read(&stats) != 0 {
					moved = append(moved, strings.TrimSpace(m.Name+" "+s.LabelValue))
				}
			}
		}
		field := strings.NewReplacer("[0]", "", "[1]", "").Replace(path)
		if series, listed := want[field]; !listed || strings.Join(moved, ", ") != series {
			t.Errorf("%s moves %q; want %q (listed: %t)", path, moved, series, listed)
		}
	})
}

func TestEachRecyclerFieldHasItsSeries(t *testing.T) {
	wantSources(t, OfRecycler, map[string]string{
		"Disabled":               "rebuf.disabled",
		"BorrowedBytes":          "rebuf.borrowed",
		"IdleSlabBytes":          "rebuf.slabs.idle",
		"Delegated":              "rebuf.codec.delegations",
		"Pool.Classes.Size":      "",
		"Pool.Classes.IdleBytes": "", // Pool.IdleBytes is their sum
		"Pool.Classes.Hits":      "rebuf.pool.gets hit",
		"Pool.Classes.Borrows":   "rebuf.pool.gets borrow",
		"Pool.Classes.Misses":    "rebuf.pool.gets miss",
		"Pool.Classes.Drops":     "rebuf.pool.drops",
		"Pool.Unpooled":          "rebuf.pool.gets unpooled",
		"Pool.IdleBytes":         "rebuf.pool.idle",
		"Pool.MaxIdleBytes":      "rebuf.pool.limit",
		"Reclaim.Hits":           "rebuf.reclaim.gets hit",
		"Reclaim.Misses":         "rebuf.reclaim.gets miss",
		"Reclaim.ReturnedBytes":  "rebuf.reclaim.returned",
		"Reclaim.ReusedBytes":    "rebuf.reclaim.reused",
		"Reclaim.ArmedBytes":     "rebuf.reclaim.usage armed",
		"Reclaim.IdleBytes":      "rebuf.reclaim.usage idle",
		"Reclaim.BudgetBytes":    "rebuf.reclaim.limit",
		"Guard.PinnedBytes":      "rebuf.guard.pinned",
		"Guard.BudgetBytes":      "rebuf.guard.limit",
		"Guard.ExactMessages":    "rebuf.guard.exact_messages",
	})
}

func TestEachMethodFieldHasItsSeries(t *testing.T) {
	wantSources(t, OfMethod, map[string]string{
		"Disabled":                  "rebuf.method.disabled",
		"Calls":                     "rebuf.method.calls.started",
		"Recycled":                  "rebuf.method.calls.recycled",
		"Abandoned.Failed":          "rebuf.method.calls.abandoned failed",
		"Abandoned.Canceled":        "rebuf.method.calls.abandoned canceled",
		"Abandoned.Requested":       "rebuf.method.calls.abandoned requested",
		"Abandoned.Disabled":        "rebuf.method.calls.abandoned disabled",
		"Abandoned.OtherCodec":      "rebuf.method.calls.abandoned other_codec",
		"Abandoned.Overflowed":      "rebuf.method.calls.abandoned overflowed",
		"Abandoned.UnscopedHandler": "rebuf.method.calls.abandoned unscoped_handler",
		"LiftedBytes":               "rebuf.method.lifted",
		"RecycledBytes":             "rebuf.method.lent recycled",
		"AbandonedBytes":            "rebuf.method.lent abandoned",
		"CopiedBytes":               "rebuf.method.sent copy",
		"ReferencedBytes":           "rebuf.method.sent reference",
	})
}

func TestEachTrafficFieldHasItsSeries(t *testing.T) {
	wantSources(t, OfTraffic, map[string]string{
		"Calls":                   "rebuf.traffic.calls",
		"ReceivedMessages":        "rebuf.traffic.received_messages",
		"ReceivedBytes":           "rebuf.traffic.encoded received",
		"SentBytes":               "rebuf.traffic.encoded sent",
		"ReceivedPayloadBytes":    "rebuf.traffic.payload received",
		"SentPayloadBytes":        "rebuf.traffic.payload sent",
		"PayloadScopeSavingBytes": "rebuf.traffic.avoidable payload",
		"MessageScopeSavingBytes": "rebuf.traffic.avoidable message",
		"DryRunPassed":            "rebuf.traffic.dry_run_samples passed",
		"DryRunKeptPayload":       "rebuf.traffic.dry_run_samples kept_payload",
		"DryRunKeptPart":          "rebuf.traffic.dry_run_samples kept_part",
	})
}
