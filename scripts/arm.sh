#!/usr/bin/env bash
# Runs pytest, with these arguments, on an emulated 64-bit ARM processor.
# It needs micromamba, and Debian's qemu-user and libc6-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix="$PWD/build/arm"
version=3.11

for tool in micromamba qemu-aarch64; do
    command -v $tool > /dev/null || { echo "Install $tool first; see docs/development.md." >&2; exit 1; }
done
if [ ! -e "$prefix/.installed" ]; then
    micromamba create --yes --quiet --prefix "$prefix" --platform linux-aarch64 --no-pyc \
        --channel conda-forge "python=$version" libstdcxx
    # This machine's pip unpacks the ARM wheels, which is far faster than an emulated one.
    "${PYTHON:-python3}" -m pip install --quiet --upgrade --only-binary :all: --python-version $version \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        --target "$prefix/lib/python$version/site-packages" '.[test]'
    touch "$prefix/.installed"
fi

unset OPENBLAS_CORETYPE
export NUMBA_CACHE_DIR="$prefix/cache"
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 "$prefix/bin/python$version" -m pytest "$@"
