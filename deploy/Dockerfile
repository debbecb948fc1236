# A worker for `trapline kernel fuzz`. This file has never been built.
#
#   docker build -f deploy/Dockerfile -t trapline .
#   docker run --rm --device /dev/kvm --group-add "$(stat -c %g /dev/kvm)" \
#       -v ~/linux:/kernel:ro -v campaign:/work trapline kernel fuzz campaign --kernel /kernel
#
# Without /dev/kvm it emulates. The image cannot build kernels.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p trapline && strip target/release/trapline

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates qemu-system-x86 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /work --create-home trapline
COPY --from=build /source/target/release/trapline /usr/local/bin/trapline
USER 1000
WORKDIR /work
ENTRYPOINT ["trapline"]
