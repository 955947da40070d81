#!/bin/sh
# Put empty libraries beside TensorRT's Python bindings, which is enough for them to import.
# Usage: [CC=compiler] stub_libraries.sh FOLDER
set -eu
module=$1/tensorrt.so
for library in $(readelf -d "$module" | grep -o 'libnv[a-z_]*\.so\.[0-9]*'); do
    nm -Du "$module" | awk '$2 ~ /_INTERNAL$|^get[A-Z]|^initLib/ { print "void " $2 "(void) {}" }' |
        "${CC:-gcc}" -shared -fPIC -xc - -o "$1/$library"
done
