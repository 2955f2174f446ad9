# From the top of the checkout: docker build -f images/Dockerfile -t addon-manager .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY pkg pkg
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -buildvcs=false -ldflags "-s -w -X main.release=$VERSION" -o /addon-manager ./cmd/addon-manager

FROM scratch
ARG VERSION=devel
LABEL org.opencontainers.image.title="addon-manager" \
      org.opencontainers.image.description="Keeps a Kubernetes cluster's addons equal to a directory of manifests" \
      org.opencontainers.image.source="https://github.com/addonmanager/addon-manager" \
      org.opencontainers.image.version="$VERSION"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /addon-manager /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/addon-manager"]
