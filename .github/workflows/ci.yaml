name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          # The oldest version that lxpod supports.
          node-version: '20.19'
          cache: npm
      # The tests get Kubernetes, Helm, OpenTofu and Valkey from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo env "PATH=$PATH" .ci/run
