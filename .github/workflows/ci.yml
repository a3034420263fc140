# Tests each change. On main it also builds the package, and on a tag such as v1.2.3 publishes it.
# No runner has a GPU: docs/releasing.md says what to run on one first.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - name: Install CUDA 13, as the prebuild covers 12
        run: |
          micromamba create --yes --quiet --prefix "$RUNNER_TEMP/cuda" --channel conda-forge \
            cuda-nvcc=13.0 cuda-cudart-static=13.0
          echo "CUDACXX=$RUNNER_TEMP/cuda/bin/nvcc" >>"$GITHUB_ENV"
      - run: .ci/run

  build:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: npm ci
      - name: Name the repository, which provenance needs
        run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - run: npm run prebuild
      - run: npm pack
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: batchlin-*.tgz
          if-no-files-found: error

  install:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        include:
          - { node: 20, npm: 10 }
          - { node: 22, npm: 11 }
          - { node: 24, npm: 12 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v4
        with:
          name: tarball
      - run: npm install --global npm@${{ matrix.npm }}
      - run: npm ci
      - name: Test the tarball
        run: BATCHLIN_TEST_TARBALL=$(echo batchlin-*.tgz) npx vitest run test/package/package.test.ts

  publish:
    if: github.ref_type == 'tag'
    needs: [test, install]
    runs-on: ubuntu-24.04
    environment: npm
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          name: tarball
      - name: Publish the tarball that was tested, if its version is the tag's
        run: npm publish "./batchlin-${GITHUB_REF_NAME#v}.tgz" --provenance --access public
