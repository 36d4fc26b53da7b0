// Package cloud tests the sinks for AWS and Pub/Sub through the built exporter, against moto and a stand-in for Pub/Sub.
package cloud
