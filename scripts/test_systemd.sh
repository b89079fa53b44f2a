#!/bin/sh
# Follows the first block of docs/door.md in a Debian root under FOLDER, which later runs reuse. It then runs COMMAND in
# a network namespace that has only loopback.
set -eu
folder=${1:?usage: $0 FOLDER COMMAND...}
shift
scripts/install_packages.sh iproute2 systemd-container
export VFSTREAM_SYSTEMD_ROOT="$folder/systemd"
scripts/make_debian_root.sh "$folder/base"
mkdir -p "$VFSTREAM_SYSTEMD_ROOT"
[ -d "$VFSTREAM_SYSTEMD_ROOT/usr" ] || cp -a "$folder/base/." "$VFSTREAM_SYSTEMD_ROOT"

checkout=$VFSTREAM_SYSTEMD_ROOT/root/vfstream
mkdir -p "$checkout"
(cd "$checkout" && rm -rf ./*)
cp -r Makefile pyproject.toml README.md LICENSE config systemd vfstream "$checkout"
{
    cat <<'SETUP'
printf 'APT::Get::Assume-Yes "true";\nquiet "2";\n' >/etc/apt/apt.conf.d/unattended
apt-get update
# What a machine has already, and what stands in for its sound card.
apt-get install --no-install-recommends ca-certificates systemd-sysv dbus libpam-systemd \
    espeak-ng libasound2-plugins pulseaudio pulseaudio-utils
# pip would keep the last run's code, which has the same version.
[ ! -x /opt/vfstream/bin/pip ] || /opt/vfstream/bin/pip uninstall --yes vfstream
SETUP
    sed -n '/^```sh$/,/^```$/{/^```$/q;/^```/!p}' docs/door.md
} >"$checkout/install.sh"
systemd-nspawn --quiet --directory "$VFSTREAM_SYSTEMD_ROOT" --register=no --keep-unit --console=pipe \
    --chdir /root/vfstream --setenv DEBIAN_FRONTEND=noninteractive $(env | sed -n 's/^\(PIP_[A-Z_]*\)=.*/--setenv=\1/p') \
    sh -e install.sh </dev/null
exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
