#!/bin/sh
# Installs those of the named Debian packages that this machine lacks.
set -eu
[ "$(id --user)" = 0 ] || { echo "this needs root" >&2; exit 1; }
missing=
for package; do
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
