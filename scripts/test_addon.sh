#!/bin/sh
# Builds the add-on as the Supervisor would, and runs COMMAND in a network namespace that has only loopback.
set -eu
folder=${1:?usage: $0 FOLDER COMMAND...}
shift
scripts/install_packages.sh iproute2
export VFSTREAM_ADDON_IMAGE=localhost/vfstream-addon
scripts/build_image.sh "$folder" --quiet \
    --build-arg "BUILD_VERSION=$(sed -n 's/^version: //p' config.yml)" --tag "$VFSTREAM_ADDON_IMAGE"
exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
