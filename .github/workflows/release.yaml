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
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - id: registry
        name: Name the registry, in lower case
        run: echo "name=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

      - id: image
        uses: docker/build-push-action@v6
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
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the release notes list the commits since the last tag
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: anchore/sbom-action/download-syft@v0
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean --timeout 2h
        env:
          GITHUB_TOKEN: ${{ github.token }}
          REGISTRY: ${{ needs.image-and-chart.outputs.registry }}
