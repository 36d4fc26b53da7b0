package rig

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// ServiceIP is the address at which a pod looks for the API server.
const ServiceIP = "10.0.0.1"

// ClusterOptions shape a control plane. The zero value is one etcd and an API server.
type ClusterOptions struct {
	// SeparateEventsEtcd keeps Events in an etcd of their own, as large clusters do.
	SeparateEventsEtcd bool
	// EventTTL is how long Events are kept. Zero means an hour.
	EventTTL time.Duration
	// Controllers adds kube-controller-manager and kube-scheduler.
	Controllers bool
	// Kubelets lets real nodes join: pods get their ServiceAccount's token. It needs Controllers.
	Kubelets bool
	// Flags are added to kube-apiserver's.
	Flags []string
}

// A Cluster is a real control plane without nodes. It has RBAC on, and compacts only when told.
type Cluster struct {
	URL    string
	Client kubernetes.Interface // an administrator's, with no rate limit
	Config *rest.Config         // the same administrator
	// Etcd is the etcd that holds the Events.
	Etcd *Etcd

	dir       string
	cert, key []byte
	flags     []string
	server    *Process
	serial    atomic.Int64
}

// StartCluster starts a control plane and waits until it is ready.
func StartCluster(t TB, opts ClusterOptions) *Cluster {
	t.Helper()
	address := FreeAddress(t)
	c := &Cluster{URL: "https://" + address, dir: TempDir(t), Etcd: startEtcd(t)}

	var err error
	c.cert, c.key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{net.ParseIP(ServiceIP)}, []string{"localhost"})
	must(t, err)
	c.Config = &rest.Config{
		Host: c.URL, BearerToken: rand.Text(), QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: c.cert},
	}
	fast := rest.CopyConfig(c.Config)
	fast.ContentType = runtime.ContentTypeProtobuf
	c.Client, err = kubernetes.NewForConfig(fast)
	must(t, err)

	_, port, _ := net.SplitHostPort(address)
	keyFile := WriteFile(t, c.dir, "server.key", string(c.key))
	c.flags = []string{
		"--etcd-servers=" + c.Etcd.URL, "--etcd-compaction-interval=0",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--tls-cert-file=" + WriteFile(t, c.dir, "server.crt", string(c.cert)), "--tls-private-key-file=" + keyFile,
		"--service-account-key-file=" + keyFile, "--service-account-signing-key-file=" + keyFile,
		"--service-account-issuer=https://127.0.0.1",
		"--token-auth-file=" + WriteFile(t, c.dir, "tokens.csv", c.Config.BearerToken+",admin,admin,system:masters\n"),
		"--authorization-mode=RBAC", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		// Events share etcd leases. A short reuse keeps their TTL exact, and writes working after a wipe.
		"--lease-reuse-duration-seconds=1",
	}
	if !opts.Kubelets {
		c.flags = append(c.flags, "--disable-admission-plugins=ServiceAccount")
	}
	if opts.SeparateEventsEtcd {
		c.Etcd = startEtcd(t)
		c.flags = append(c.flags, "--etcd-servers-overrides=/events#"+c.Etcd.URL)
	}
	if opts.EventTTL > 0 {
		c.flags = append(c.flags, "--event-ttl="+opts.EventTTL.String())
	}
	c.flags = append(c.flags, opts.Flags...)

	t.Cleanup(c.StopAPIServer)
	c.StartAPIServer(t)
	if opts.Controllers {
		kubeconfig := c.Kubeconfig(t, Access{})
		for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
			StartProcess(t, exec.Command(Tool(t, name), "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0"))
		}
	}
	return c
}

// StopAPIServer kills the API server. etcd keeps running.
func (c *Cluster) StopAPIServer() {
	if c.server != nil {
		c.server.Kill()
	}
}

// StartAPIServer starts a stopped API server on its old address, and waits until it is ready.
func (c *Cluster) StartAPIServer(t TB) {
	t.Helper()
	c.server = startProcess(t, exec.Command(Tool(t, "kube-apiserver"), c.flags...), c.dir)
	c.server.WaitUntil(t, "kube-apiserver to be ready", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() != nil {
			return false
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err == nil
	})
}

// RestartAPIServer kills the API server and starts it again.
func (c *Cluster) RestartAPIServer(t TB) {
	t.Helper()
	c.StopAPIServer()
	c.StartAPIServer(t)
}

// WriteFile replaces dir/name in one step, as the kubelet does for a Secret, and returns its path.
func WriteFile(t TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	must(t, os.Rename(path+".new", path))
	return path
}
