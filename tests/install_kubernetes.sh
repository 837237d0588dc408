#!/bin/sh
# Makes sure that a folder has the programs of Kubernetes, which Debian does not package.
set -eu
folder=$1

has_programs() {
    for program in etcd kube-apiserver kubectl kubelet; do
        [ -x "$folder/$program" ] || return 1
    done
}

has_programs && exit 0
prefix=${folder%/bin}
if [ "$prefix" = "$folder" ] || [ -e "$prefix" ] || ! command -v micromamba >/dev/null; then
    echo "$folder lacks etcd, kube-apiserver, kubectl or kubelet. Set KUBERNETES to a folder that has" \
        "them all, or install micromamba and set it to NEW_FOLDER/bin." >&2
    exit 1
fi
echo "Installing Kubernetes in $prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    kubernetes-node=1.34 kubernetes-server=1.34 kubernetes-client=1.34 etcd
