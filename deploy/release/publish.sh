#!/usr/bin/env bash
# Usage: IMAGE=… publish.sh
# Pushes the image and the chart in dist/, signs them, and then makes the draft release public.
set -euo pipefail
version=$(jq -r .version dist/metadata.json)

crane push dist/image "$IMAGE:$version"
helm push "dist/event-exporter-$version.tgz" "oci://$IMAGE/charts"
for pushed in "$IMAGE" "$IMAGE/charts/event-exporter"; do
	# A tag can move, so the signature is for the digest.
	digest=$(crane digest "$pushed:$version")
	cosign sign --yes "$pushed@$digest"
done
gh release edit "v$version" --draft=false
