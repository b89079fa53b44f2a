#!/bin/sh
# Builds the Dockerfile with podman, which gets the options after FOLDER. The base is a Debian root in FOLDER, so no
# registry of images is needed.
set -eu
root=${1:?usage: $0 FOLDER [OPTION]...}/base
shift
scripts/install_packages.sh podman runc
export CONTAINERS_CONF="$PWD/scripts/containers.conf"
base=localhost/vfstream-debian
if ! podman image exists $base; then
    scripts/make_debian_root.sh "$root"
    tar --create --directory "$root" . |
        podman import --quiet --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - $base
fi
# Only Docker's format keeps the health check.
podman build --format docker --network host --layers --from $base "$@" .
