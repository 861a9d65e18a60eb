# The image holds one static binary. From the root of the repository:
#
#   docker build -f deploy/Dockerfile -t verdict .
#
# To use a binary that is built already, put it in a folder as `verdict`, and make that folder the context:
#
#   docker build -f deploy/Dockerfile --build-arg BINARY=prebuilt -t verdict FOLDER
ARG BINARY=compiled

FROM docker.io/library/rust:1.95-bookworm AS toolchain
WORKDIR /src
COPY . .
RUN deploy/build-static /out

FROM scratch AS compiled
COPY --from=toolchain /out/verdict /verdict

FROM scratch AS prebuilt
COPY verdict /verdict

FROM ${BINARY}
LABEL org.opencontainers.image.title="Verdict" org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
EXPOSE 8080 8443 9443
ENTRYPOINT ["/verdict"]
