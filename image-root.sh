#!/bin/sh
# image-root.sh BINARY FOLDER: lays out the image's file system. There is no shell in it.
# The Dockerfile and the test of the chart both use this, so the test runs what the image holds.
set -eu
binary=$1
root=$2

install -D -m 755 "$binary" "$root/usr/local/bin/tenantry"
for file in $(ldd "$binary" | grep -o '/[^ ]*'); do
    install -D -m 755 "$file" "$root$file"
done
cas=/etc/ssl/certs/ca-certificates.crt
install -D -m 644 "$cas" "$root$cas"
install -d -m 1777 "$root/tmp"
