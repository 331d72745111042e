package rebufdebug_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/series/seriestest"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufdebug"
)

const callMethod = testpb.Blobs_Call_FullMethodName

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve has r serve one call of each method of a service, with the request given for it.
func serve(t *testing.T, r *rebuf.Recycler, requests map[string]*testpb.Blob) {
	t.Helper()
	type interceptor = grpc.UnaryServerInterceptor
	desc := grpc.ServiceDesc{ServiceName: "a.B"}
	for method := range requests {
		handle := func(_ any, ctx context.Context, decode func(any) error, next interceptor) (any, error) {
			req := new(testpb.Blob)
			if err := decode(req); err != nil {
				return nil, err
			}
			answer := func(context.Context, any) (any, error) { return new(testpb.Blob), nil }
			return next(ctx, req, &grpc.UnaryServerInfo{FullMethod: "/a.B/" + method}, answer)
		}
		desc.Methods = append(desc.Methods, grpc.MethodDesc{MethodName: method, Handler: handle})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(r.ServerOptions()...)
	server.RegisterService(&desc, nil)
	go func() { _ = server.Serve(listener) }() // GracefulStop ends it
	defer server.GracefulStop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	for method, req := range requests {
		must(t, conn.Invoke(t.Context(), "/a.B/"+method, req, new(testpb.Blob)))
	}
}

// A site is a handler on loopback, behind a prefix that it does not know of.
type site struct {
	*testing.T
	*httptest.Server
}

func newSite(t *testing.T, r *rebuf.Recycler, opts ...rebufdebug.Option) site {
	routes := http.NewServeMux()
	routes.Handle("/debug/rebuf", http.StripPrefix("/debug", rebufdebug.Handler(r, opts...)))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return site{t, server}
}

// do follows redirects. Headers are names and values in turn.
func (s site) do(method, query string, form url.Values, headers ...string) (status int, body string) {
	s.Helper()
	address := s.URL + "/debug/rebuf" + query
	req, err := http.NewRequestWithContext(s.Context(), method, address, strings.NewReader(form.Encode()))
	must(s.T, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := s.Client().Do(req)
	must(s.T, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(s.T, err)
	return resp.StatusCode, string(text)
}

func (s site) page(want ...string) string {
	s.Helper()
	status, text := s.do(http.MethodGet, "", nil)
	for _, part := range append(want, "</html>") {
		if status != http.StatusOK || !strings.Contains(text, part) {
			s.Fatalf("status %d; want %q in:\n%s", status, part, text)
		}
	}
	return text
}

type report struct {
	Unscoped []struct {
		Name, Advice, Line         string
		Served, Called             bool
		Share                      float64
		SavingBytes, ReceivedBytes int
	}
	Scoped []struct {
		Name, Advice        string
		Served, Called      bool
		Shortfalls          []string
		AvoidedBytes, Calls int
		Abandoned           struct{ Failed int }
	}
	AllocatedBytes int
	Pool           struct{ Classes []struct{ Size int } }
}

func (s site) report(query string, headers ...string) (r report) {
	s.Helper()
	_, text := s.do(http.MethodGet, query, nil, headers...)
	must(s.T, json.Unmarshal([]byte(text), &r))
	return r
}

func TestMethodsAreRankedBySavingAndNotBySize(t *testing.T) {
	tree := new(testpb.Blob)
	for id := range 50_000 {
		tree.Parts = append(tree.Parts, &testpb.Blob{Id: int64(id)})
	}
	requests := map[string]*testpb.Blob{
		"Text": {Note: strings.Repeat("x", 3_500_000)}, "Put": {Data: make([]byte, 3_000_000)}, "Export": tree,
	}
	for i := range 297 {
		requests[fmt.Sprint("Tiny", i)] = &testpb.Blob{Id: 1}
	}
	r := rebuf.New(rebuf.WithSurvey(), rebuf.WithForcedCodec())
	serve(t, r, requests)
	s := newSite(t, r)

	got := s.report("?format=json")
	methods := got.Unscoped
	if len(methods) != 300 {
		t.Fatalf("%d methods, want 300", len(methods))
	}
	for i, want := range []string{
		`/a.B/Export: message scope rebuf.WithMessageScopes("/a.B/Export"),`,
		`/a.B/Put: payload scope rebuf.WithScopes("/a.B/Put"),`,
		`/a.B/Text: leave alone `,
	} {
		if got := fmt.Sprintf("%s: %s %s", methods[i].Name, methods[i].Advice, methods[i].Line); got != want {
			t.Errorf("rank %d is %s, want %s", i+1, got, want)
		}
	}
	put := methods[1]
	if put.SavingBytes != 3_000_000 || put.ReceivedBytes != 3_000_005 || !put.Served || put.Called {
		t.Errorf("Put = %+v, want it served, with a saving of 3,000,000 of its 3,000,005 bytes", put)
	}
	if got.AllocatedBytes < 6_500_000 || put.Share != 3_000_000/float64(got.AllocatedBytes) {
		t.Errorf("Put's share is %v, in a process that has allocated %d bytes", put.Share, got.AllocatedBytes)
	}
	text := s.page("rebuf.WithScopes(&#34;/a.B/Put&#34;),", "2.9 MiB", "Size class<")
	if bars := strings.Count(text, `class="bar`); bars != 300 {
		t.Errorf("%d bars, want 300", bars)
	}
	if strings.Contains(text, "passed") || strings.Count(text, `class="good"`) != 1 {
		t.Error("the page vouches for a method")
	}
	outside := regexp.MustCompile(`<script|<link|<img|src=|url\(|@import|https?:|<form`).FindString(text)
	if outside != "" {
		t.Errorf("a plain, read-only page has %q", outside)
	}
}

func TestScopedMethodsShowWhatTheyAvoid(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(callMethod), rebuf.WithSurvey())
	seriestest.Serve(t, r)
	s := newSite(t, r)
	s.page(callMethod, "58.6 KiB sent with no copy", "1 failed")
	got := s.report("", "Accept", "application/json")
	if len(got.Unscoped) != 0 || len(got.Scoped) != 1 || len(got.Pool.Classes) == 0 {
		t.Fatalf("got %+v, want one scoped method and the pool's classes", got)
	}
	if m := got.Scoped[0]; !m.Served || m.Called || len(m.Shortfalls) != 0 {
		t.Errorf("got %+v, want it served, with no shortfall", m)
	}
	if m := got.Scoped[0]; m.AvoidedBytes != 60_000 || m.Calls != 4 || m.Abandoned.Failed != 1 {
		t.Errorf("got %+v, want 60,000 bytes avoided in 4 calls, of which 1 failed", m)
	}
}

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	newSite(t, rebuf.New()).page("No method is scoped", "rebuf.WithSurvey()")
	newSite(t, rebuf.New(rebuf.WithSurvey())).page("None has had a call yet")
	newSite(t, nil).page("Everything is off")
}

func TestNamesAreWrittenAsText(t *testing.T) {
	const markup = `"><svg&onload=alert(1)>`
	r := rebuf.New(rebuf.WithScopes("/a.B/"+markup), rebuf.WithSurvey())
	serve(t, r, map[string]*testpb.Blob{"x" + markup: {Data: make([]byte, 3_000_000)}})
	text := newSite(t, r, rebufdebug.WithKillSwitch()).page()
	if strings.Contains(text, "<svg") {
		t.Errorf("a name is written as markup:\n%s", text)
	}
	// The scoped one is in its cell and its form, and the other in its cell, its command and its line.
	if count := strings.Count(text, "&#34;&gt;&lt;svg&amp;onload=alert(1)&gt;"); count != 5 {
		t.Errorf("the names appear %d times as text, want 5", count)
	}
}

func TestReadOnlyByDefault(t *testing.T) {
	r := rebuf.New()
	s := newSite(t, r)
	status, _ := s.do(http.MethodPost, "", url.Values{"action": {"disable"}}, "Origin", s.URL)
	if status != http.StatusMethodNotAllowed || r.Stats().Disabled {
		t.Errorf("status %d and disabled %t, want 405 and no change", status, r.Stats().Disabled)
	}
}

func disableWith(key string, values ...string) url.Values {
	return url.Values{"action": {"disable"}, key: values}
}

func TestKillSwitchRefuses(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(callMethod))
	s := newSite(t, r, rebufdebug.WithKillSwitch())
	disable, own := url.Values{"action": {"disable"}}, []string{"Origin", s.URL}
	foreignWithNoSite := []string{"Origin", "http://elsewhere.example", "Sec-Fetch-Site", "none"}
	for name, test := range map[string]struct {
		method, query string
		form          url.Values
		headers       []string
		want          int
	}{
		"another origin":       {"POST", "", disable, []string{"Origin", "http://elsewhere.example"}, 403},
		"another port":         {"POST", "", disable, []string{"Origin", "http://127.0.0.1:1"}, 403},
		"a null origin":        {"POST", "", disable, []string{"Origin", "null"}, 403},
		"a sibling site":       {"POST", "", disable, append([]string{"Sec-Fetch-Site", "same-site"}, own...), 403},
		"no site":              {"POST", "", disable, foreignWithNoSite, 403},
		"a method in the URL":  {"POST", "?method=" + callMethod, disable, own, 400},
		"no origin":            {"POST", "", disable, nil, 403},
		"a link":               {"GET", "?action=disable", nil, own, 200},
		"PUT":                  {"PUT", "", disable, own, 405},
		"an action in the URL": {"POST", "?action=disable", nil, own, 400},
		"an unknown method":    {"POST", "", disableWith("method", callMethod, "/no.Such/One"), own, 400},
		"an empty method":      {"POST", "", disableWith("method", ""), own, 400},
		"a huge form":          {"POST", "", disableWith("x", strings.Repeat("x", 70_000)), own, 400},
	} {
		if status, _ := s.do(test.method, test.query, test.form, test.headers...); status != test.want {
			t.Errorf("%s: status %d, want %d", name, status, test.want)
		}
		if stats := r.Stats(); stats.Disabled || stats.Methods[callMethod].Disabled {
			t.Fatalf("%s: it turned recycling off", name)
		}
	}
}

func TestKillSwitchFlips(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(callMethod))
	s := newSite(t, r, rebufdebug.WithKillSwitch())
	for _, step := range []struct {
		action            string
		methods, headers  []string
		allOff, methodOff bool
	}{
		{"disable", []string{callMethod}, []string{"Origin", s.URL}, false, true},
		{"disable", nil, []string{"Sec-Fetch-Site", "same-origin"}, true, true},
		{"enable", []string{callMethod}, []string{"Origin", s.URL}, true, false},
		{"enable", nil, []string{"Origin", s.URL}, false, false},
	} {
		form := url.Values{"action": {step.action}, "method": step.methods}
		status, text := s.do(http.MethodPost, "", form, step.headers...)
		if status != http.StatusOK || strings.Contains(text, "Enable everything") != step.allOff {
			t.Errorf("%+v: status %d, want to be sent back to the page, in its new state", step, status)
		}
		if stats := r.Stats(); stats.Disabled != step.allOff || stats.Methods[callMethod].Disabled != step.methodOff {
			t.Errorf("%+v: all off %t, method off %t", step, stats.Disabled, stats.Methods[callMethod].Disabled)
		}
	}
}

func TestPageSaysWhenTheGuardHasActed(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		r := rebuf.New(rebuf.WithBulkAllocation())
		s := newSite(t, r)
		if strings.Contains(s.page(), "The guard has") {
			t.Error("the page says that the guard has acted, before any message")
		}
		frames := testutil.Frames(bytes.Repeat(testutil.Field(4, testutil.Varint(1, 1)), 1000))
		var kept []*testpb.Blob
		testutil.CollectUntil(t, "the guard has acted", func() bool {
			for range 20 {
				m := new(testpb.Blob)
				must(t, r.Codec().Unmarshal(frames, m))
				kept = append(kept, m.GetParts()[0])
			}
			stats := r.Stats().Guard
			return len(stats.ExactTypes) > 0 && stats.ExactMessages > 0
		})
		s.page("The guard has given", "<code>rebuf.test.Blob</code>")
		runtime.KeepAlive(kept)
	})
}
