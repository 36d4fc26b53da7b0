package telemetry

import (
	"hash/maphash"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/utils/lru"
)

const (
	maxScrapesInFlight = 8
	maxScrapers        = 256
	// firstScrapeDelay is how long Prometheus may take to find a new pod. A scraper that comes
	// later than this after a series was created may have seen the series before, from another address.
	firstScrapeDelay = 5 * time.Minute
)

// A CollectFunc gives the series of a sink's counter to a scraper that last came at lastScrape.
type CollectFunc func(lastScrape time.Time, out chan<- prometheus.Metric)

// AddCounter serves a sink's counter too. Call it before [Serve].
func (m *Metrics) AddCounter(collect CollectFunc) { m.counters = append(m.counters, collect) }

// A scrapeHandler serves /metrics. It tells scrapers apart, because each of a pair of Prometheus servers must see a new series at 0.
type scrapeHandler struct {
	metrics     *Metrics
	inFlight    chan struct{}
	seed        maphash.Seed
	lastScrapes *lru.Cache
}

func newScrapeHandler(m *Metrics) *scrapeHandler {
	return &scrapeHandler{m, make(chan struct{}, maxScrapesInFlight), maphash.MakeSeed(), lru.New(maxScrapers)}
}

func (h *scrapeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case h.inFlight <- struct{}{}:
		defer func() { <-h.inFlight }()
	default:
		http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
		return
	}
	counters := prometheus.NewRegistry()
	counters.MustRegister(counterCollector{h.metrics.counters, h.swapLastScrape(r)})
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}
	promhttp.HandlerFor(prometheus.Gatherers{h.metrics.registry, counters}, options).ServeHTTP(w, r)
}

// swapLastScrape notes a scrape, and returns the time of the same scraper's previous one.
func (h *scrapeHandler) swapLastScrape(r *http.Request) time.Time {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	scraper := maphash.Comparable(h.seed, [2]string{host, r.UserAgent()})
	now := time.Now()
	value, _ := h.lastScrapes.Get(scraper)
	h.lastScrapes.Add(scraper, now)
	if last, known := value.(time.Time); known {
		return last
	}
	return now.Add(-firstScrapeDelay)
}

type counterCollector struct {
	counters   []CollectFunc
	lastScrape time.Time
}

// Describe gives nothing, so the registry checks the series as they are collected.
func (counterCollector) Describe(chan<- *prometheus.Desc) {}

func (c counterCollector) Collect(out chan<- prometheus.Metric) {
	for _, collect := range c.counters {
		collect(c.lastScrape, out)
	}
}
