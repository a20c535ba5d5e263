#!/bin/bash
# Install what the integration tests need. Safe to run again. The tests start the servers.
#   setup.sh [kubernetes] [s3] [containers] [browser]      all by default; the last two need Debian and root
set -euo pipefail

tools="${XDG_CACHE_HOME:-$HOME/.cache}/shardline-tests"
base_image=localhost/shardline-test-base:latest
CONTAINERS_CONF="$(dirname "$(readlink -f "$0")")/containers.conf"
export CONTAINERS_CONF

install_kubernetes() {
    if [ ! -x "$tools/kubernetes/bin/kustomize" ]; then
        micromamba create --yes --quiet --prefix "$tools/kubernetes" --override-channels --channel conda-forge \
            kubernetes-server kubernetes-client etcd kustomize
    fi
}

install_s3() {
    if [ ! -x "$tools/s3/bin/minio" ]; then
        micromamba create --yes --quiet --prefix "$tools/s3" --override-channels --channel conda-forge \
            'minio-server>=2025.01.20'
    fi
}

install_from_debian() {
    apt-get update -qq || echo "Some package lists could not be refreshed; trying with the rest." >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

install_browser() {
    if ! command -v chromium >/dev/null; then
        install_from_debian chromium fonts-dejavu-core
    fi
    if ! command -v curl >/dev/null; then # the tutorial's other client
        install_from_debian curl
    fi
    if ! command -v npm >/dev/null; then # for the example page's onnxruntime-web
        install_from_debian npm
    fi
}

install_podman() {
    if ! { command -v podman && command -v runc && command -v catatonit && command -v debootstrap; } >/dev/null; then
        install_from_debian podman runc catatonit debootstrap
    fi
}

# The base image is made here, so that no container registry is needed.
make_base_image() {
    if ! podman image exists "$base_image"; then
        suite=bookworm # has Python 3.11
        # shellcheck disable=SC2016
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
        tree=$(mktemp -d)
        trap 'rm -rf --one-file-system "$tree"' EXIT
        chmod 755 "$tree"
        debootstrap --variant=minbase --include=python3,python3-venv "$suite" "$tree" "$mirror" >/dev/null
        rm -f "$tree"/var/cache/apt/archives/*.deb
        # Builds trust what this machine trusts, which matters behind a proxy.
        certificates=/etc/ssl/certs/ca-certificates.crt
        install -D --mode=644 "$certificates" "$tree$certificates"
        # It stands in for Beam's image too, with a launcher that only says how it was called.
        mkdir -p "$tree/opt/apache/beam"
        printf '#!/bin/sh\necho "boot $*"\n' >"$tree/opt/apache/beam/boot"
        chmod 755 "$tree/opt/apache/beam/boot"
        tar -C "$tree" -c . | podman import --quiet \
            --change "ENV PATH=/usr/sbin:/usr/bin" \
            --change "ENV SSL_CERT_FILE=$certificates" \
            --change "ENV PIP_CERT=$certificates" \
            - "$base_image"
    fi
}

if [ $# -eq 0 ]; then
    set -- kubernetes s3 containers browser
fi
for part in "$@"; do
    case "$part" in
    kubernetes)
        install_kubernetes
        ;;
    s3)
        install_s3
        ;;
    containers)
        install_podman
        make_base_image
        ;;
    browser)
        install_browser
        ;;
    *)
        echo "$part: there is no such part. Name kubernetes, s3, containers or browser." >&2
        exit 2
        ;;
    esac
done
