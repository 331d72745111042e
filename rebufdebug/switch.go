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
	if req.URL.Query().Has("method") { // ignoring it would switch everything
		http.Error(w, "rebufdebug: want the method in the body, not in the URL", http.StatusBadRequest)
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

// isSameOrigin is stricter than package http, which admits a request that says nothing of its
// origin, and any whose Sec-Fetch-Site is "none".
func isSameOrigin(req *http.Request) bool {
	if site := req.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin"
	}
	return req.Header.Get("Origin") != "" && new(http.CrossOriginProtection).Check(req) == nil
}
