// Package rebufdebug shows a [rebuf.Recycler] in a browser: which methods are worth checking for
// a scope, what the scoped ones save, and the state of the pool. Mount it beside pprof:
//
//	http.Handle("/debug/rebuf", rebufdebug.Handler(r))
//
// The ranking needs [rebuf.WithSurvey]. Like pprof, the page has no authentication, so serve
// it only to those who may see the names of the program's methods.
package rebufdebug

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/rebuf/rebuf"
)

// An Option configures a Handler.
type Option func(*handler)

// WithKillSwitch gives the page buttons for [rebuf.Recycler.Disable] and Enable. It takes
// only a POST whose Origin or Sec-Fetch-Site header shows that it is from the same origin.
// That stops other sites' pages, but not someone who can reach the address. From a script, post the
// action, which is disable or enable, and a method unless it is for everything:
//
//	curl -H 'Origin: http://localhost:6060' -d action=disable -d method=/files.Blobs/Put http://localhost:6060/debug/rebuf
func WithKillSwitch() Option {
	return func(h *handler) { h.killSwitch = true }
}

// Handler returns a page about r, which may be mounted at any path. It is plain HTML, with
// no scripts and no outside assets. A request with the query "?format=json", or that accepts
// JSON and not HTML, gets the same as JSON. The page is read-only without [WithKillSwitch].
// A nil r shows itself as disabled.
//
// The JSON has the lists Unscoped and Scoped, in the page's order. Each entry has Name, Served, Called
// and Share. An unscoped one adds SavingBytes, Advice, Reason, Command, Line and the fields of
// [rebuf.TrafficStats]. A scoped one adds AvoidedBytes, Shortfalls and those of [rebuf.MethodStats].
func Handler(r *rebuf.Recycler, opts ...Option) http.Handler {
	h := &handler{recycler: r}
	for _, opt := range opts {
		opt(h)
	}
	return h
}

type handler struct {
	recycler   *rebuf.Recycler
	killSwitch bool
}

// policy also forbids frames, in which another site could trick a user into pressing a button.
const policy = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "same-origin") // under "no-referrer", a form's Origin is "null"

	switch {
	case req.Method == http.MethodGet || req.Method == http.MethodHead:
		h.show(w, req)
	case req.Method == http.MethodPost && h.killSwitch:
		h.flip(w, req)
	case h.killSwitch:
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "rebufdebug: the kill switch takes only POST", http.StatusMethodNotAllowed)
	default:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "rebufdebug: this page is read-only; see WithKillSwitch", http.StatusMethodNotAllowed)
	}
}

// show ignores errors in writing, which mean that the client has gone.
func (h *handler) show(w http.ResponseWriter, req *http.Request) {
	report := newReport(takeSnapshot(h.recycler), h.killSwitch)
	if wantsJSON(req) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(report)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = page().Execute(w, report)
}

func wantsJSON(req *http.Request) bool {
	accepted := req.Header.Get("Accept")
	return req.URL.Query().Get("format") == "json" ||
		strings.Contains(accepted, "application/json") && !strings.Contains(accepted, "text/html")
}
