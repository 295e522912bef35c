#!/bin/sh
# image-root.sh BINARY FOLDER: lays out the image's file system. It has no shell and no library.
# The Dockerfile and the test of the chart both use this, so the test runs what the image holds.
set -eu
binary=$1
root=$2

if ldd "$binary" 2>&1 | grep -q '=>'; then
    echo "$binary needs shared libraries, which the image lacks: build it with build-static.sh" >&2
    exit 1
fi
install -D -m 755 "$binary" "$root/usr/local/bin/tenantry"
cas=/etc/ssl/certs/ca-certificates.crt
install -D -m 644 "$cas" "$root$cas"
install -d -m 1777 "$root/tmp"
