package rebufdebug_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufdebug"
)

func ExampleHandler() {
	// Install r, and give its options to your servers and clients. With sampling, the survey makes a dry run.
	r := rebuf.New(rebuf.WithSurvey(), rebuf.WithSampling(1000, nil))

	routes := http.NewServeMux() // the one that has pprof
	routes.Handle("/debug/rebuf", rebufdebug.Handler(r))

	response := httptest.NewRecorder()
	routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/rebuf", nil))
	fmt.Println(response.Code, response.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
