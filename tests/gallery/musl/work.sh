# shellcheck shell=bash
# One program, linked statically and then against musl's dynamic loader.
for linking in -static -pie; do
    musl-gcc -O2 $linking threads.c -o threads
    expect 'cancelled 1, timer 1, daemon' ./threads
done
contains threads /lib/ld-musl
