# The binaries of a release. .github/workflows/release.yaml runs this, and publishes the image and the chart.
# To try it: REGISTRY=registry.example.com goreleaser build --snapshot --clean --single-target
version: 2
project_name: preflux

builds:
  - main: ./cmd/preflux
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    mod_timestamp: "{{ .CommitTimestamp }}"
    ldflags:
      - -s -w
      - -X main.version=v{{ .Version }}
      - -X main.commit={{ .FullCommit }}
      - -X main.releasedImage={{ .Env.REGISTRY }}/preflux:v{{ .Version }}
      - -X main.releasedChart=oci://{{ .Env.REGISTRY }}/charts/preflux:{{ .Version }}

archives:
  - formats: [tar.gz]
    files: [README.md, docs]

sboms:
  - artifacts: archive

checksum:
  name_template: checksums.txt

# The checksums cover the archives and their SBOMs, so one signature covers them all.
signs:
  - artifacts: checksum
    cmd: cosign
    signature: ${artifact}.sigstore.json
    args: [sign-blob, --yes, "--bundle=${signature}", "${artifact}"]

release:
  prerelease: auto
  footer: |
    - Image: `{{ .Env.REGISTRY }}/preflux:v{{ .Version }}`
    - Chart: `oci://{{ .Env.REGISTRY }}/charts/preflux`, version `{{ .Version }}`
