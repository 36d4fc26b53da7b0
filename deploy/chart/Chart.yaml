apiVersion: v2
name: event-exporter
description: Exports Kubernetes Events, and resumes where it left off after a restart, a failover or an outage.
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.21.0-0"
keywords: [events, observability]
