# The default image has every command. "--target static" makes one that holds only the pure-Go binary.
# The Go and base images must have the same C library: librdkafka is linked with cgo.
ARG GO_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${GO_IMAGE} AS source
# Both images get this as /var/lib/seenlog, so that a new volume there belongs to their user.
# Default state directories and temporary files go there too, since the root may be read-only.
WORKDIR /empty
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .

FROM source AS build-static
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/seenlog ./cmd/seenlog

FROM scratch AS static
COPY --from=build-static /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=source --chown=65532:65532 /empty /var/lib/seenlog
COPY --from=build-static /out/seenlog /
ENV XDG_CACHE_HOME=/var/lib/seenlog TMPDIR=/var/lib/seenlog
USER 65532:65532
ENTRYPOINT ["/seenlog"]

FROM source AS build
RUN go build -trimpath -ldflags='-s -w' -o /out/seenlog ./cmd/seenlog

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=source --chown=65532:65532 /empty /var/lib/seenlog
COPY --from=build /out/seenlog /usr/local/bin/
ENV XDG_CACHE_HOME=/var/lib/seenlog TMPDIR=/var/lib/seenlog
USER 65532:65532
ENTRYPOINT ["seenlog"]
