//go:build node

package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"event-exporter/internal/testutil/rig"
)

// mockIP is the address at which a pod finds the cluster's mocks.
const mockIP = "10.0.0.100"

// A guest is a node. Its disk outlasts its QEMU.
type guest struct {
	*cluster
	name    string
	command func() *exec.Cmd
	qemu    *rig.Process
	// kubelet goes through a forwarded port, because the API server cannot reach a guest.
	kubelet rest.Interface
}

// newGuest makes a node's disk, with busybox and these images on it.
func (c *cluster) newGuest(t *testing.T, name string, images ...[]byte) *guest {
	t.Helper()
	host := unpack(t, "qemu-system-x86", "e2fsprogs", "kmod")
	system := unpack(t, "containerd", "runc", "containernetworking-plugins", "busybox-static", "mount", "kmod", "linux-image-cloud-amd64")
	busybox, kernel := system.path("usr/bin/busybox"), must(filepath.Glob(system.path("boot/vmlinuz-*")))(t)[0]

	root, disk := tree(scratchDir(t)), filepath.Join(t.TempDir(), "disk")
	run(t, exec.Command("cp", "--archive", "--link", string(system)+"/.", string(root)))
	run(t, host.command("usr/sbin/depmod", "--basedir", string(root), strings.TrimPrefix(filepath.Base(kernel), "vmlinuz-")))
	files := root.path("node")
	check(t, os.CopyFS(files, os.DirFS("testdata")))
	run(t, exec.Command("cp", rig.Tool(t, "kubelet"), files))
	rig.WriteFile(t, files, "kubeconfig", strings.ReplaceAll(read(t, c.kubeconfig), c.URL, "https://"+rig.ServiceIP))
	for i, archive := range append(images, image(t, busybox, "busybox", "sleep", "infinity")) {
		rig.WriteFile(t, files, fmt.Sprint(i, ".tar"), string(archive))
	}
	run(t, host.command("usr/sbin/mke2fs", "-t", "ext4", "-d", string(root), disk, "8G"))

	forward := func(from, to string) string {
		return fmt.Sprintf(",guestfwd=tcp:%s-cmd:%s nc 127.0.0.1 %s", from, busybox, must(url.Parse(to))(t).Port())
	}
	kubelet := rig.FreeAddress(t)
	// With restrict=on, the guest reaches nothing but these ports.
	network := "user,id=net,restrict=on,ipv6=off,net=10.0.0.0/16,host=10.0.0.2,hostfwd=tcp:" + kubelet + "-10.0.0.15:10250" +
		forward(rig.ServiceIP+":443", c.URL) + forward(mockIP+":80", c.mockURL)
	config := &rest.Config{Host: "https://" + kubelet, BearerToken: c.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	return &guest{cluster: c, name: name, kubelet: must(kubernetes.NewForConfig(config))(t).RESTClient(), command: func() *exec.Cmd {
		return host.command("usr/bin/qemu-system-x86_64", "-L", host.path("usr/share/qemu"), "-L", host.path("usr/share/seabios"),
			"-accel", "tcg,tb-size=512", "-m", "2G", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
			"-chardev", "file,id=console,path=/dev/stderr,append=on", "-serial", "chardev:console",
			// The kernel has NVMe built in, so it needs no initramfs.
			"-drive", "id=disk,if=none,format=raw,cache=unsafe,file="+disk, "-device", "nvme,drive=disk,serial=disk",
			"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
			"-kernel", kernel, "-append", "root=/dev/nvme0n1 rootwait rw init=/node/init console=ttyS0 quiet panic=-1 mitigations=off NODE="+name)
	}}
}

// boot starts the guest, and waits until its node is ready.
func (g *guest) boot(t *testing.T) {
	t.Helper()
	g.qemu = rig.StartProcess(t, g.command())
	await(t, g.name+" to be ready", func() bool {
		if g.qemu.Exited() {
			t.Fatalf("%s has stopped", g.name)
		}
		return g.ready(t)
	})
}

func (g *guest) ready(t *testing.T) bool {
	node, err := g.Client.CoreV1().Nodes().Get(t.Context(), g.name, metav1.GetOptions{})
	if err != nil || len(node.Spec.Taints) > 0 {
		return false
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// image returns test.invalid/NAME:1 as `docker save` would, with one static program as its entry point.
func image(t *testing.T, program, name string, args ...string) []byte {
	t.Helper()
	layer := tarOf(t, map[string]string{name: read(t, program)})
	return tarOf(t, map[string]string{
		"layer.tar":     string(layer),
		"manifest.json": fmt.Sprintf(`[{"Config": "config.json", "RepoTags": ["test.invalid/%s:1"], "Layers": ["layer.tar"]}]`, name),
		"config.json": toJSON(t, object{
			"architecture": "amd64", "os": "linux",
			"config": object{"User": "65532:65532", "Entrypoint": []string{"/" + name}, "Cmd": args},
			"rootfs": object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
		}),
	})
}

func tarOf(t *testing.T, files map[string]string) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range files {
		check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		must(w.Write([]byte(content)))(t)
	}
	check(t, w.Close())
	return archive.Bytes()
}
