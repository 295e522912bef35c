# A tag such as v0.2.0 drafts a release: archives and images for x86-64 and Arm, the chart, and checksums.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - uses: azure/setup-helm@v4
    - name: Install Rust
      run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    - name: Build the archive, and fail unless the tag is its version
      run: |
        cargo xtask dist --without-servers
        mkdir assets
        cp "target/dist/tenantry-${GITHUB_REF_NAME#v}-$(uname -m)-linux.tar.gz" assets/
    - name: Build the image, and run it
      run: |
        version=${GITHUB_REF_NAME#v}
        docker build --tag "tenantry:$version" .
        docker run --rm "tenantry:$version" --version
        docker save --output "assets/tenantry-$version-$(uname -m)-image.tar" "tenantry:$version"
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.runner }}
        path: assets/
        if-no-files-found: error

  draft:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - uses: azure/setup-helm@v4
    - uses: actions/download-artifact@v4
      with: {path: assets, merge-multiple: true}
    - name: Package the chart, and fail unless the tag is its version
      run: |
        helm package charts/tenantry --destination assets
        test -f "assets/tenantry-${GITHUB_REF_NAME#v}.tgz"
    - name: Draft the release
      working-directory: assets
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        sha256sum tenantry-* > SHA256SUMS
        gh release create "$GITHUB_REF_NAME" ./* --draft --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps."
