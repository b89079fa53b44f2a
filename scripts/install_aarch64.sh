#!/bin/sh
# Makes FOLDER/bin/python: Debian's Python on an emulated Raspberry Pi 4 processor, with vfstream's dependencies and pytest.
# It runs on Debian 12, needs the package qemu-user, and changes nothing outside FOLDER.
set -eu

project=$(cd "$(dirname "$0")/.." && pwd)
qemu=$(command -v qemu-aarch64) || { echo "install the package qemu-user first" >&2; exit 1; }
mkdir -p "${1:?usage: $0 FOLDER}"
folder=$(cd "$1" && pwd)
root=$folder/root
mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial" "$folder/bin" "$root"
touch "$folder/apt/status"

arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$folder/apt" \
        -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt" "$@"
}
arm_apt update
arm_apt install --yes --download-only --no-install-recommends python3.11 libstdc++6
for package in "$folder"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done

# pip does not take a platform to include the older ones.
platforms=$(seq -f '--platform manylinux_2_%g_aarch64' 17 36)
"${PYTHON:-python3}" -m pip --disable-pip-version-check install --quiet --upgrade --only-binary :all: \
    --python-version 3.11 $platforms --platform manylinux2014_aarch64 \
    --target "$root/usr/local/lib/python3.11/dist-packages" "$project" pytest hypothesis psutil kaldi-native-fbank

# onnxruntime crashes on the host's /proc/cpuinfo. QEMU looks under its root first, so this describes a Cortex-A72.
mkdir -p "$root/proc"
for number in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %s\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$number"
    printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done > "$root/proc/cpuinfo"

# `-0` makes this script `sys.executable`, so that child processes are emulated too.
cat > "$folder/bin/python" <<SCRIPT
#!/bin/sh
export PYTHONHOME="$root/usr" PYTHONPATH="$project"
unset OPENBLAS_CORETYPE
exec "$qemu" -cpu cortex-a72 -L "$root" -0 "\$0" "$root/usr/bin/python3.11" "\$@"
SCRIPT
chmod +x "$folder/bin/python"
