#!/bin/sh
# Builds the add-on as the Supervisor would, and runs the command "$@" in a network namespace that has only loopback.
# It needs root, podman and runc.
set -eu
export VFSTREAM_ADDON_IMAGE=localhost/vfstream-addon
podman --runtime runc build --quiet --network host --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 --layers \
    --build-arg "BUILD_VERSION=$(sed -n 's/^version: //p' config.yml)" --tag "$VFSTREAM_ADDON_IMAGE" .
exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
