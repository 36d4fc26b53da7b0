package status

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/internal/kube"
	"event-exporter/internal/kube/leader"
)

// OtherLeader returns the name of the leader's pod, or "" if there is no leader or this process runs in its pod.
func (c *Client) OtherLeader(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := c.API.Leases(c.Location.Namespace).Get(ctx, c.Location.Name)
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", kube.Explain(err, "get", "leases", c.Location.Namespace)
	}
	holder := describeLeader(&lease.Spec, time.Now())
	if !holder.Active || podOf(holder.Identity) == podOf(leader.Identity()) {
		return "", nil
	}
	return podOf(holder.Identity), nil
}

// podOf removes the random part of an identity. A pod's name has no underscore.
func podOf(identity string) string {
	pod, _, _ := strings.Cut(identity, "_")
	return pod
}
