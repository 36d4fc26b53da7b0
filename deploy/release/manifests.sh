#!/usr/bin/env bash
# Usage: IMAGE=… SOURCE_URL=… manifests.sh VERSION FOLDER
# Writes the packaged chart and install.yaml into FOLDER. Both name the image IMAGE:VERSION.
set -euo pipefail
version=$1 out=$2
deploy=$(dirname "$0")/..
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -R "$deploy/chart" "$deploy/kustomize" "$stage"
mkdir -p "$out"
rm -f "$out"/event-exporter-*.tgz

sed -e "s|^  repository: .*|  repository: $IMAGE|" \
	-e "s|^  runbookURL: \"\"|  runbookURL: $SOURCE_URL/blob/v$version/docs/runbook.md|" \
	"$deploy/chart/values.yaml" >"$stage/chart/values.yaml"
printf 'home: %s\nsources: [%s]\n' "$SOURCE_URL" "$SOURCE_URL" >>"$stage/chart/Chart.yaml"
helm package "$stage/chart" --version "$version" --app-version "$version" --destination "$out"

cat >"$stage/kustomization.yaml" <<END
resources: [kustomize/overlays/default]
images: [{name: event-exporter, newName: "$IMAGE", newTag: "$version"}]
END
kustomize build "$stage" >"$out/install.yaml"
