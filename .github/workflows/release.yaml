# A tag such as v1.2.3 publishes the image and the chart on ghcr.io, and then the binaries that name them.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

env:
  TAG: ${{ github.ref_name }}

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  image-and-chart:
    needs: ci
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
      id-token: write # signs without a key
    outputs:
      registry: ${{ steps.registry.outputs.name }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@96fe6ef7f33517b61c61be40b68a1882f3264fb8 # v4.2.0
      - uses: docker/setup-buildx-action@37fe631027851001ddb9b187196cc803df7f5f0e # v4.3.0
      - uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - uses: docker/login-action@4907a6ddec9925e35a0a9e82d7399ccc52663121 # v4.1.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - id: registry
        name: Name the registry, in lower case
        run: echo "name=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

      - id: image
        uses: docker/build-push-action@53b7df96c91f9c12dcc8a07bcb9ccacbed38856a # v7.3.0
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: |
            VERSION=${{ github.ref_name }}
            COMMIT=${{ github.sha }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          tags: ${{ steps.registry.outputs.name }}/preflux:${{ github.ref_name }}
          sbom: true
          provenance: mode=max
          push: true

      - name: Push the chart, and sign it and the image
        shell: bash
        env:
          REGISTRY: ${{ steps.registry.outputs.name }}
          IMAGE_DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          sed -i "s|^  repository: preflux$|  repository: $REGISTRY/preflux|" deploy/chart/values.yaml
          helm package deploy/chart --version "${TAG#v}" --app-version "$TAG" --destination dist
          helm push "dist/preflux-${TAG#v}.tgz" "oci://$REGISTRY/charts" 2>&1 | tee dist/pushed
          chart_digest=$(sed -n 's/^Digest: //p' dist/pushed)
          cosign sign --yes "$REGISTRY/preflux@$IMAGE_DIGEST" "$REGISTRY/charts/preflux@$chart_digest"

  binaries:
    needs: image-and-chart
    runs-on: ubuntu-latest
    permissions:
      contents: write
      id-token: write # signs without a key
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # the release notes list the commits since the last tag
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          cache: false
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - uses: anchore/sbom-action/download-syft@e22c389904149dbc22b58101806040fa8d37a610 # v0.24.0
      - uses: goreleaser/goreleaser-action@f06c13b6b1a9625abc9e6e439d9c05a8f2190e94 # v7.2.3
        with:
          version: v2.11.2
          args: release --clean --timeout 2h
        env:
          GITHUB_TOKEN: ${{ github.token }}
          REGISTRY: ${{ needs.image-and-chart.outputs.registry }}
