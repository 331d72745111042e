package rebufotel_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufotel"
)

func ExampleRegister() {
	// A service passes the provider that it has, such as otel.GetMeterProvider().
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	r := rebuf.New()
	if _, err := rebufotel.Register(provider, r, "server"); err != nil {
		log.Panic(err)
	}
	buf := r.NewBuffer(40 << 10)
	defer buf.Release()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Panic(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "rebuf.borrowed" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value, m.Unit)
		}
	}
	// Output: rebuf.borrowed 40960 By
}
