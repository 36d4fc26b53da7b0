package rig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// CreateDeployment creates a Deployment, its ReplicaSet and n running pods on node-a, as the controllers and a kubelet would.
// Each pod has an init container, a sidecar named proxy and a container named app.
func (c *Cluster) CreateDeployment(t TB, namespace, name string, n int) []*corev1.Pod {
	t.Helper()
	ctx := context.Background()
	template := podTemplate(name)
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	deployment, err := c.Client.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	must(t, err)
	replicaSet, err := c.Client.AppsV1().ReplicaSets(namespace).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-5d9c7b6f4", OwnerReferences: ownedBy(deployment, "Deployment")},
		Spec:       appsv1.ReplicaSetSpec{Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	must(t, err)

	pods := make([]*corev1.Pod, n)
	for i := range pods {
		pods[i] = &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pods[i].Name = fmt.Sprintf("%s-%05d", replicaSet.Name, i)
		pods[i].OwnerReferences = ownedBy(replicaSet, "ReplicaSet")
		pods[i].Spec.NodeName = "node-a"
	}
	pods = writeAll(t, pods, func(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
		return c.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
	})
	return c.UpdateStatus(t, startPod, pods...)
}

func ownedBy(owner metav1.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

func podTemplate(name string) corev1.PodTemplateSpec {
	container := func(name string, variables int) corev1.Container {
		c := corev1.Container{
			Name: name, Image: "images.example.com/shop/" + name + ":1.42.7",
			Resources: corev1.ResourceRequirements{
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")},
			},
			VolumeMounts: []corev1.VolumeMount{{Name: "scratch", MountPath: "/var/run/scratch"}},
		}
		for i := range variables {
			c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprintf("SERVICE_%02d_URL", i), Value: fmt.Sprintf("https://service-%02d.shop.svc.cluster.local:8443/api", i)})
		}
		return c
	}
	app, proxy := container("app", 20), container("proxy", 10)
	proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	app.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}}}
	app.LivenessProbe = app.ReadinessProbe
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"app.kubernetes.io/name": name, "pod-template-hash": "5d9c7b6f4", "team": "pay"},
			Annotations: map[string]string{"checksum/config": fmt.Sprintf("%x", sha256.Sum256([]byte(name))), "prometheus.io/scrape": "true"},
		},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{container("migrate", 3), proxy}, Containers: []corev1.Container{app},
			Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		},
	}
}

func startPod(pod *corev1.Pod) {
	started := metav1.NewTime(time.Now().Add(-3 * time.Minute))
	pod.Status.Phase, pod.Status.StartTime, pod.Status.PodIP, pod.Status.HostIP = corev1.PodRunning, &started, "192.0.2.10", "192.0.2.1"
	for _, condition := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: started})
	}
	statuses := func(containers []corev1.Container) (all []corev1.ContainerStatus) {
		for _, c := range containers {
			all = append(all, corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, ImageID: fmt.Sprintf("%s@sha256:%x", c.Image, sha256.Sum256([]byte(c.Image))),
				ContainerID: containerID(pod, c.Name, 0), Ready: true, Resources: &c.Resources,
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
			})
		}
		return all
	}
	pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = statuses(pod.Spec.InitContainers), statuses(pod.Spec.Containers)
	Exit("migrate", 0, "Completed")(pod)
}

func containerID(pod *corev1.Pod, name string, restarts int32) string {
	return fmt.Sprintf("containerd://%x", sha256.Sum256(fmt.Append(nil, pod.UID, name, restarts)))
}

// UpdateStatus changes the status of each pod, and returns the pods as stored.
func (c *Cluster) UpdateStatus(t TB, change func(*corev1.Pod), pods ...*corev1.Pod) []*corev1.Pod {
	t.Helper()
	return writeAll(t, pods, func(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
		pod = pod.DeepCopy()
		change(pod)
		return c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"})
	})
}

func changeContainer(name string, change func(*corev1.Pod, *corev1.ContainerStatus)) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
			for i := range statuses {
				if statuses[i].Name == name {
					change(pod, &statuses[i])
				}
			}
		}
	}
}

// TerminationMessage is what each container that exits leaves in its status.
const TerminationMessage = "panic: cannot log in with the password hunter2"

// Exit is the kubelet's first report of a running container's end.
func Exit(container string, code int32, reason string) func(*corev1.Pod) {
	return changeContainer(container, func(_ *corev1.Pod, s *corev1.ContainerStatus) {
		s.Ready = false
		s.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, Message: TerminationMessage, ContainerID: s.ContainerID,
			StartedAt: s.State.Running.StartedAt, FinishedAt: metav1.Now(),
		}}
	})
}

// BackOff is the kubelet's report while a container that has exited waits for its restart.
func BackOff(container string) func(*corev1.Pod) {
	return changeContainer(container, func(_ *corev1.Pod, s *corev1.ContainerStatus) {
		s.LastTerminationState = s.State
		s.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	})
}

// Restart is the kubelet's report of a container that runs again, after [Exit] or [BackOff].
func Restart(container string) func(*corev1.Pod) {
	return changeContainer(container, func(pod *corev1.Pod, s *corev1.ContainerStatus) {
		if s.State.Terminated != nil {
			s.LastTerminationState = s.State
		}
		s.RestartCount++
		s.ContainerID = containerID(pod, container, s.RestartCount)
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	})
}
