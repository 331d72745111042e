package rebufprom_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufprom"
)

func ExampleNewCollector() {
	r := rebuf.New()
	registry := prometheus.NewRegistry() // or use prometheus.MustRegister
	registry.MustRegister(rebufprom.NewCollector(r, "server"))

	buf := r.NewBuffer(40 << 10)
	defer buf.Release()

	families, err := registry.Gather()
	if err != nil {
		log.Panic(err)
	}
	for _, family := range families {
		if family.GetName() == "rebuf_borrowed_bytes" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: rebuf_borrowed_bytes 40960
}
