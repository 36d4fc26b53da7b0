# Run through `make release-snapshot` or `make release`. See docs/release.md.
version: 2
project_name: event-exporter

env:
  - CGO_ENABLED=0
  # The workflow sets both. A snapshot has no address, and gets placeholders.
  - IMAGE={{ envOrDefault "IMAGE" "event-exporter" }}
  - SOURCE_URL={{ envOrDefault "SOURCE_URL" "https://example.com/event-exporter" }}
  # GoReleaser knows no commit in a checkout without a remote.
  - COMMIT={{ envOrDefault "COMMIT" .ShortCommit }}

snapshot:
  version_template: 0.0.0-snapshot-{{ .Env.COMMIT }}

before:
  hooks:
    # Not in dist/, which must be empty at this point.
    - deploy/release/manifests.sh {{ .Version }} bin/release

builds:
  - main: ./cmd/exporter
    binary: exporter
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [timetzdata]
    ldflags: ["-s -w -X main.version=v{{ .Version }} -X main.commit={{ .Env.COMMIT }}"]

archives:
  - name_template: event-exporter_v{{ .Version }}_{{ .Os }}_{{ .Arch }}
    files: [README.md, LICENSE*, config.example.yaml, config.schema.json, docs]

sboms:
  - artifacts: archive
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: bin/release/*

# The checksums cover the files, so one signature is enough.
signs:
  - artifacts: checksum
    cmd: cosign
    signature: ${artifact}.sigstore.json
    args: [sign-blob, --yes, "--bundle=${signature}", "${artifact}"]

krews:
  - name: event-exporter
    homepage: "{{ .Env.SOURCE_URL }}"
    url_template: "{{ .Env.SOURCE_URL }}/releases/download/{{ .Tag }}/{{ .ArtifactName }}"
    short_description: Follow, search and replay Kubernetes Events
    description: |
      Follows a cluster's Events, and shows past ones from an archive, also as an
      HTML timeline. Shows how far each sink of an installed event-exporter has got.
    # The manifest goes into the release, and to no index. GoReleaser demands a name all the same.
    repository: {owner: none, name: none}
    skip_upload: true

changelog:
  use: git
  filters:
    exclude: ["^Merge "]

release:
  github:
    owner: '{{ envOrDefault "GITHUB_REPOSITORY_OWNER" "example" }}'
    name: '{{ base (envOrDefault "GITHUB_REPOSITORY" "event-exporter") }}'
  # publish.sh makes it public, once the image and the chart are pushed.
  draft: true
  replace_existing_draft: true
  prerelease: auto
  extra_files:
    - glob: bin/release/*
    - glob: dist/krew/event-exporter.yaml
