package timeline_test

import (
	"testing"

	"event-exporter/internal/cli/history/timeline"
)

func TestAPodIsInTheRowOfTheWorkloadThatWouldGiveItsName(t *testing.T) {
	for file, rows := range map[string][]string{
		"wrong-owner-by-name": {"api-gateway", "Deployment · shop", "api-postgresql", "StatefulSet · shop", "api", "Deployment · shop"},
		"old-exporter-output": {"web", "Deployment · shop"},
		"long-workload-name": {
			"nightly-ledger-export-for-the-finance-department-eu", "CronJob · shop", "payments-reconciliation-operator-controller-manager", "Deployment · shop",
		},
	} {
		t.Run(file, func(t *testing.T) {
			b := openHistory(t, 0, "--from", "testdata/"+file+".json")
			b.wantTexts(".workload > *", rows...)
		})
	}
}

func TestQuotesMakeAFilterExact(t *testing.T) {
	page := timeline.New(timeline.Options{})
	for i, node := range []string{"worker-1", "worker-10", "big-worker-1", "worker-1.example.com"} {
		r := podEvent("web", "Normal", "On "+string(rune('A'+i)), at(i))
		r.Enrichment.Node = node
		add(t, page, r)
	}
	told := podEvent("web", "Normal", "Told", at(9))
	told.Message = "Assigned shop/web to worker-1."
	add(t, page, told)

	b := open(t, page)
	b.filter("worker-1")
	b.wantTexts("#in-view", "5 Events")
	b.filter(`"Worker-1"`)
	b.wantTexts(".item .reason", "On A", "Told")
	b.filter(`“worker-1” "assigned shop/web"`)
	b.wantTexts(".item .reason", "Told")
	b.filter(`"worker-1.example.co."`)
	b.wantTexts(".item")
}

func TestResetClearsTheFiltersToo(t *testing.T) {
	b := open(t, smallPage(t))
	whole := b.seen()
	b.filter("cart")
	b.click("#warnings-only")
	b.click("#zoom-in")
	b.click("#reset")
	b.wantSeen("after Reset", whole)
}

func TestRowsAndCountsFollowTheZoom(t *testing.T) {
	page := smallPage(t)
	page.AddGap(timeline.Gap{From: at(1), To: at(2), Cause: "The exporter was away."})
	b := open(t, page)
	b.wantTexts("#counts b", "1", "4", "5", "3", "1")
	chart := b.box("#chart")

	b.follow("#from=2026-01-02T10:25:00Z&to=2026-01-02T10:50:00Z")
	b.wantTexts(".workload b", "checkout")
	b.wantTexts("#counts b", "1", "2 of 4", "2 of 5", "1 of 3", "0 of 1")

	b.drag(b.onChart("10:40", "Killing"), b.onChart("10:48", "Killing"))
	b.wantTexts(".lane", "Killing")
	b.wantTexts(".row.warning")
	b.wantTexts("#counts li:first-child", "0 of 1 Warning")
	if zoomed := b.box("#chart"); zoomed != chart {
		t.Errorf("the chart moved from %+v to %+v", chart, zoomed)
	}

	b.follow("#from=2026-01-02T10:35:00Z&to=2026-01-02T10:40:00Z")
	b.wantTexts("#no-match", "No Events in this time.")
}

func TestClustersWithLongNamesAreToldApart(t *testing.T) {
	const arn = "arn:aws:eks:eu-west-1:123456789012:cluster/"
	page := timeline.New(timeline.Options{})
	for i, cluster := range []string{arn + "payments-production-a", arn + "payments-production-b", arn + "staging", "dev"} {
		r := podEvent("web", "Normal", "Pulled", at(i))
		r.ClusterName = cluster
		r.InvolvedObject.Namespace = "a-namespace-with-a-name-that-is-longer-than-the-label"
		add(t, page, r)
	}
	b := open(t, page)
	for _, width := range []int{1400, 400} {
		b.resize(width, 920)
		for _, tags := range []string{".workload .cluster", ".item .cluster"} {
			b.wantTexts(tags, "1: payments-pr…", "2: payments-pr…", "3: staging", "dev")
			b.wantWhole(tags)
		}
		b.wantContains("#clusters", "2: payments-pr… "+arn+"payments-production-b")
	}
}
