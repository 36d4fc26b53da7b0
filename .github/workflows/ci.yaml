name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  # A vulnerability can be published while nothing changes here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # The tests unpack Debian's packages of some servers.
    container: golang:1.26-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The container has no fonts, which an unpacked Chromium would not find.
      - run: apt-get update && apt-get install --yes --no-install-recommends fontconfig
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: make image && docker run --rm event-exporter:dev version

  vulncheck:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
      - run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./cmd/exporter
