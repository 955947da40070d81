#!/bin/sh
# Install the Python bindings of each supported TensorRT, about 1 MB each, where the tests look for them.
# Usage: install_bindings.sh PYTHON.
set -eu
python=$1
[ "$(uname -sm)" = "Linux x86_64" ] || exit 0
root=$("$python" -c 'import sys; print(sys.prefix)')/share/tensorrt-bindings

for version in 10.3.0 10.16.1.11 11.4.0.106; do
    folder=$root/$version
    [ -e "$folder/ready" ] && continue
    rm -rf "$folder"
    if ! "$python" -m pip install --quiet --disable-pip-version-check --no-deps --only-binary :all: \
        --target "$folder" "tensorrt-cu12-bindings==$version"; then
        echo "TensorRT $version has no bindings for this Python; its test will be skipped" >&2
        continue
    fi
    sh "$(dirname "$0")/stub_libraries.sh" "$folder/tensorrt_bindings"
    touch "$folder/ready"
done
