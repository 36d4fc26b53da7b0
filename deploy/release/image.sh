#!/usr/bin/env bash
# Usage: COMMIT=… SOURCE_URL=… image.sh
# Makes the image for amd64 and arm64 from the archives in dist/, as the OCI layout dist/image.
# It is the Dockerfile's last stage, with the very binary of the archive. crane needs no root and no container engine.
set -euo pipefail
version=$(jq -r .version dist/metadata.json)
stage=$(mktemp -d)

# crane can change an image only in a registry.
crane registry serve --address 127.0.0.1:0 2>"$stage/registry.log" &
registry=$!
trap 'kill "$registry"; rm -rf "$stage"' EXIT
until port=$(grep -oP 'serving on port \K\d+' "$stage/registry.log"); do
	kill -0 "$registry"
	sleep 0.1
done
image=127.0.0.1:$port/image

for arch in amd64 arm64; do
	root=$stage/$arch
	install -D /etc/ssl/certs/ca-certificates.crt -m 0644 "$root/etc/ssl/certs/ca-certificates.crt"
	install -d "$root/usr/local/bin"
	tar -xzf dist/event-exporter_*_linux_"$arch".tar.gz -C "$root/usr/local/bin" exporter
	tar -cf "$root.tar" --owner 0 --group 0 --numeric-owner --mode u=rwX,go=rX -C "$root" etc usr
	crane append --oci-empty-base --new_layer "$root.tar" --new_tag "$image:$arch"
	crane mutate "$image:$arch" --set-platform "linux/$arch" \
		--env PATH=/usr/local/bin --user 65532:65532 --exposed-ports 9102/tcp --entrypoint /usr/local/bin/exporter \
		--label org.opencontainers.image.title=event-exporter --label "org.opencontainers.image.version=v$version" \
		--label "org.opencontainers.image.revision=$COMMIT" --label "org.opencontainers.image.source=$SOURCE_URL"
done
crane index append --manifest "$image:amd64" --manifest "$image:arm64" --tag "$image:all"
crane pull --format oci "$image:all" dist/image
