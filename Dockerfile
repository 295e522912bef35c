FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN ./build-static.sh --release --locked --package tenantry \
    && ./image-root.sh target/release/tenantry /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tenantry"]
