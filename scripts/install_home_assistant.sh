#!/bin/sh
# Installs the Home Assistant that tests/daemon/home_assistant runs against, into the folder $1. It needs micromamba.
# Home Assistant needs Python 3.14 and pins its libraries, so it cannot share the project's environment.
set -eu
prefix=$1
version=2026.12.4
[ -e "$prefix/.installed-$version" ] && exit 0

micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=3.14 uv
install() { "$prefix/bin/uv" pip install --quiet --python "$prefix/bin/python" "$@"; }
install "homeassistant==$version"
package=$("$prefix/bin/python" -c 'import homeassistant; print(homeassistant.__path__[0])')
# What the MQTT, Wyoming and Assist integrations import. Home Assistant would otherwise install it as it starts.
install --constraint "$package/package_constraints.txt" paho-mqtt wyoming==1.11.0 mutagen ha-ffmpeg hassil \
    home-assistant-intents pymicro-vad pyspeex-noise PyTurboJPEG av numpy aiohasupervisor gazetteer-matcher
touch "$prefix/.installed-$version"
