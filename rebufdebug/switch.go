package rebufdebug

import "net/http"

// maxForm is far more than a form of method names needs.
const maxForm = 64 << 10

// flip applies a form that has an "action", and a "method" for each one that it covers. With
// no method, it covers everything.
func (h *handler) flip(w http.ResponseWriter, req *http.Request) {
	if !isSameOrigin(req) {
		http.Error(w, "rebufdebug: the kill switch takes only same-origin requests", http.StatusForbidden)
		return
	}
	req.Body = http.MaxBytesReader(w, req.Body, maxForm)
	err := req.ParseForm()
	if err != nil {
		http.Error(w, "rebufdebug: "+err.Error(), http.StatusBadRequest)
		return
	}
	switch methods := req.PostForm["method"]; req.PostForm.Get("action") {
	case "disable":
		err = h.recycler.Disable(methods...)
	case "enable":
		err = h.recycler.Enable(methods...)
	default:
		http.Error(w, `rebufdebug: want an action of "disable" or "enable"`, http.StatusBadRequest)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// Only the browser knows the page's path, which a proxy or StripPrefix may have changed.
	w.Header().Set("Location", "?")
	w.WriteHeader(http.StatusSeeOther)
}

// isSameOrigin is stricter than package http, which admits a request that says nothing of its origin.
func isSameOrigin(req *http.Request) bool {
	says := req.Header.Get("Origin") != "" || req.Header.Get("Sec-Fetch-Site") == "same-origin"
	return says && new(http.CrossOriginProtection).Check(req) == nil
}
