// Package rig runs the built exporter against a real etcd and kube-apiserver,
// breaks things around it, and judges it by what a sink received.
//
// Nothing is faked, so a cluster takes several seconds to start: share one
// where tests allow. Every server listens on 127.0.0.1 and stops when the [TB]
// that started it ends.
//
//	func TestMain(m *testing.M) { rig.RunTests(m) } // only for SharedCluster
//
//	func TestCutWatchLosesNothing(t *testing.T) {
//		cluster := rig.SharedCluster(t) // or rig.StartCluster(t, rig.ClusterOptions{})
//		ns := cluster.Namespace(t)
//		proxy := cluster.StartProxy(t)
//		sink := rig.StartReceiver(t)
//		exporter := rig.StartExporter(t, rig.ExporterOptions{
//			Kubeconfig: cluster.Kubeconfig(t, rig.Access{Proxy: proxy, Namespace: ns}),
//			Config: fmt.Sprintf("source: {namespaces: [%s]}\nsinks: {hook: {webhook: {url: %q}}}",
//				ns, sink.URL),
//		})
//		want := cluster.Emit(t, ns, 10)
//		sink.WaitFor(t, want)
//
//		fault := proxy.Inject(t, rig.Is("watch", "events"), rig.Status(500))
//		proxy.CutConnections()
//		fault.WaitFired(t, 1)
//		want = append(want, cluster.Emit(t, ns, 10)...)
//		fault.Lift()
//
//		sink.WaitFor(t, want)
//		exporter.Stop(t)
//		rig.Judge(want, sink.Records()).WantExact(t)
//	}
//
// A plain program gets its TB from [Main]:
//
//	func main() {
//		rig.Main(func(t rig.TB) { cluster := rig.StartCluster(t, rig.ClusterOptions{}); … })
//	}
//
// [Tool] finds or installs other programs, and [StartProcess] runs them.
package rig
