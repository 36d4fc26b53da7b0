#!/usr/bin/env bash
# Usage: IMAGE=… SOURCE_URL=… publish.sh
# Builds the image, pushes it and the chart in dist/, signs both, and then makes the draft release public.
set -euo pipefail
version=$(jq -r .version dist/metadata.json)

make image IMAGE="$IMAGE" TAG="$version" VERSION="v$version" PLATFORMS=linux/amd64,linux/arm64 PUSH=1 \
	BUILDFLAGS="--label org.opencontainers.image.source=$SOURCE_URL"
helm push "dist/event-exporter-$version.tgz" "oci://$IMAGE/charts"
for pushed in "$IMAGE" "$IMAGE/charts/event-exporter"; do
	# A tag can move, so the signature is for the digest.
	digest=$(crane digest "$pushed:$version")
	cosign sign --yes "$pushed@$digest"
done
gh release edit "v$version" --draft=false
