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

  prebuild:
    if: github.event_name == 'push'
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - run: npm ci
      - run: npm run prebuild
      - name: Test the Arm binary, as the job named test covers only x86-64
        if: runner.arch == 'ARM64'
        run: |
          node scripts/build.js --only=js
          npx vitest run --exclude 'test/{bench,package}/**'
      - uses: actions/upload-artifact@v4
        with:
          name: prebuild-${{ matrix.os }}
          path: prebuilds
          if-no-files-found: error

  pack:
    needs: prebuild
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm ci
      - uses: actions/download-artifact@v4
        with:
          pattern: prebuild-*
          path: prebuilds
          merge-multiple: true
      - name: Name the repository, which provenance needs
        run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - run: npm pack
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: batchlin-*.tgz
          if-no-files-found: error

  install:
    needs: pack
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, node: 20, npm: 10 }
          - { os: ubuntu-24.04, node: 22, npm: 11 }
          - { os: ubuntu-24.04, node: 24, npm: 12 }
          - { os: ubuntu-24.04-arm, node: 22, npm: 11 }
          - { os: macos-15, node: 22, npm: 11 }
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
