#!/bin/sh
# build-static.sh [ARGUMENTS OF cargo build]: builds tenantry as one static file, which needs no C
# library where it runs. Only the last crate is compiled again: the others are an ordinary build's.
set -eu

# Cargo calls this script in place of rustc. RUSTFLAGS would reach procedural macros too, which
# cannot be static, and `cargo rustc` cannot select the features that the tests were built with.
if [ -n "${TENANTRY_WRAPS_RUSTC:-}" ]; then
    if [ "${CARGO_BIN_NAME:-}" = tenantry ]; then
        set -- "$@" -C target-feature=+crt-static -C "link-arg=$CARGO_MANIFEST_DIR/static-nss.c"
    fi
    exec "$@"
fi

# Cargo does not know what the wrapper adds. The profile setting makes it cache this binary apart
# from the dynamic one.
TENANTRY_WRAPS_RUSTC=1 RUSTC_WRAPPER=$(realpath "$0") exec "${CARGO:-cargo}" build --bin tenantry \
    --config 'profile.dev.package.tenantry.strip="symbols"' \
    --config 'profile.release.package.tenantry.strip="symbols"' "$@"
