#!/bin/sh
# Makes FOLDER, unless it exists: a minimal Debian 12 that trusts the certificate authorities that this machine adds.
set -eu
root=${1:?usage: $0 FOLDER}
[ ! -d "$root" ] || exit 0
scripts/install_packages.sh debootstrap
rm -rf "$root.partial"
mkdir -p "$root.partial/usr/local/share"
[ ! -d /usr/local/share/ca-certificates ] || cp -rL /usr/local/share/ca-certificates "$root.partial/usr/local/share"
# What debootstrap mounts goes away with the namespace, also if it is interrupted.
unshare --mount debootstrap --variant=minbase bookworm "$root.partial"
rm -f "$root.partial"/var/cache/apt/archives/*.deb
mv "$root.partial" "$root"
