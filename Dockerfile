# docker build --build-arg VERSION=TAG --build-arg COMMIT="$(git rev-parse HEAD)" --tag REGISTRY/preflux:TAG .

FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION COMMIT
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION -X main.commit=$COMMIT" -o /preflux ./cmd/preflux

FROM debian:bookworm-slim
# preflux needs Git 2.38 or later. tini reaps the processes that a cancelled Git leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/preflux
COPY --from=build /preflux /usr/local/bin/preflux
USER 65532:65532
ENV HOME=/tmp
EXPOSE 8080 9090
ENTRYPOINT ["tini", "--", "preflux"]
CMD ["serve", "--config", "/etc/preflux/config.yaml"]
