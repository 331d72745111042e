package contract

import (
	"slices"
	"strings"
	"testing"
)

func TestFilesAsPeopleWriteThem(t *testing.T) {
	for name, text := range map[string]string{
		"plain":             "reads (*example.com/kv.Store).Put it copies\n",
		"no final newline":  "reads (*example.com/kv.Store).Put it copies",
		"from Windows":      "\ufeff# ours\r\n\r\nreads (*example.com/kv.Store).Put it copies\r\n",
		"in columns":        "\t reads\t\t(*example.com/kv.Store).Put   it  copies  \n",
		"reason in comment": "reads (*example.com/kv.Store).Put # it copies\n",
		"in a list":         "reads (*example.com/kv.Store).{Get,Put} it copies\n",
		"said twice":        "keeps (*example.com/kv.Store).Put it caches\nreads (*example.com/kv.Store).Put it copies\n",
	} {
		set := Set{}
		if err := set.Add("assume.txt", text); err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		want := Contract{Function: "(*example.com/kv.Store).Put", Effect: Reads, Reason: "it copies"}
		if got := set[want.Function]; got == nil || got.String() != want.String() {
			t.Errorf("%s: got %v, want %v", name, got, &want)
		}
	}
}

func TestUnlessClauses(t *testing.T) {
	for clauses, want := range map[string][]Hook{
		"unless=example.com/kv.Hook":        {{"example.com/kv", "Hook", false}},
		"unless-any=example.com/kv.Hook":    {{"example.com/kv", "Hook", true}},
		"unless=kv.{A,B} unless-any=io.Log": {{"kv", "A", false}, {"kv", "B", false}, {"io", "Log", true}},
	} {
		set := Set{}
		if err := set.Add("assume.txt", "reads kv.Put "+clauses+" it copies"); err != nil {
			t.Fatal(err)
		}
		if got := set["kv.Put"]; !slices.Equal(got.Unless, want) || got.Reason != "it copies" {
			t.Errorf("%s: got %+v", clauses, *got)
		}
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"copies kv.Put it copies":          "unknown effect",
		"\xff\xfer\x00e\x00":               "unknown effect",
		"reads":                            "want a function and a reason",
		"reads Put it copies":              "malformed function",
		"reads (*kv.Store.Put it copies":   "malformed function",
		"reads kv.Put() it copies":         "malformed function",
		"reads kv.* it copies":             "malformed function",
		"reads kv.Put":                     "needs a reason",
		"reads kv.Put unless=Hook copies":  "malformed clause",
		"reads kv.Put #":                   "needs a reason",
		"reads kv.Put unless=io.Writer   ": "needs a reason",
	} {
		err := Set{}.Add("assume.txt", "\n"+line)
		if err == nil || !strings.HasPrefix(err.Error(), "assume.txt:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q on line 2", line, err, want)
		}
	}
}
