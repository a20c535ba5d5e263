#!/bin/sh
# Install exactly the packages listed on standard input, with their bytecode.
set -eu
/installer/bin/uv pip install --quiet --no-cache --no-deps --compile-bytecode --requirements -
# TensorFlow's C++ headers serve only to build custom ops, and are most of its files.
rm -rf "$VIRTUAL_ENV"/lib/python3*/site-packages/tensorflow/include
