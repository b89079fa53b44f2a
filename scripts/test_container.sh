#!/bin/sh
# Builds the Dockerfile on the Debian root under FOLDER, and runs COMMAND in a network namespace that has only loopback.
set -eu
folder=${1:?usage: $0 FOLDER COMMAND...}
shift
scripts/install_packages.sh catatonit iproute2 mosquitto
[ -x "$folder/compose/bin/docker-compose" ] ||
    micromamba create --yes --quiet --prefix "$folder/compose" --channel conda-forge docker-compose=5.5
export PATH="$folder/compose/bin:$PATH"
export VFSTREAM_IMAGE=localhost/vfstream
scripts/build_image.sh "$folder" --tag $VFSTREAM_IMAGE
exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
