package main

import (
	"context"
	"maps"
	"net/http"
	"sync"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"

	"github.com/rebuf/rebuf"
)

const (
	maxBody      = 4 << 20
	maxNames     = 1000
	otherNames   = "(other)"
	protobufType = "application/x-protobuf"
)

// A receiver counts spans by their names.
type receiver struct {
	collectorpb.UnimplementedTraceServiceServer
	recycler *rebuf.Recycler

	mu     sync.Mutex // guards counts
	counts map[string]int
}

func newReceiver(r *rebuf.Recycler) *receiver {
	return &receiver{recycler: r, counts: make(map[string]int)}
}

// Export needs nothing from rebuf. It only has to let go of req when it returns.
func (r *receiver) Export(_ context.Context, req *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	r.count(req)
	return new(collectorpb.ExportTraceServiceResponse), nil
}

// exportOverHTTP has bytes of its own, so it opens a scope to decode them in.
func (r *receiver) exportOverHTTP(w http.ResponseWriter, httpReq *http.Request) {
	if httpReq.Header.Get("Content-Type") != protobufType || httpReq.Header.Get("Content-Encoding") != "" {
		http.Error(w, "send uncompressed "+protobufType, http.StatusUnsupportedMediaType)
		return
	}
	body, err := r.recycler.ReadAllLimit(httpReq.Body, 0, maxBody)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer body.Release()

	_, scope := r.recycler.NewScope(httpReq.Context())
	defer scope.Close() // req expires here
	req := new(collectorpb.ExportTraceServiceRequest)
	if err := scope.Unmarshal(body.Bytes(), req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.count(req)
	w.Header().Set("Content-Type", protobufType) // an empty response has no bytes
}

func (r *receiver) count(req *collectorpb.ExportTraceServiceRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, origin := range req.GetResourceSpans() {
		for _, library := range origin.GetScopeSpans() {
			for _, span := range library.GetSpans() {
				// A string may be kept. The span, or its ID, would need a clone.
				name := span.GetName()
				if r.counts[name] == 0 && len(r.counts) >= maxNames {
					name = otherNames
				}
				r.counts[name]++
			}
		}
	}
}

func (r *receiver) snapshot() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}
