# shellcheck shell=sh
# Part of this project.
cp -r /source/abi /source/platform /source/sentry .
rm sentry/*/*_image.c # some need a library that this root lacks
objects=$(for source in sentry/kernel/*.c sentry/vfs/*.c; do echo "${source%.c}.o"; done)
# shellcheck disable=SC2086 # one word for each object
make --silent --jobs 2 CFLAGS='-O1 -D_GNU_SOURCE -I.' $objects
ld --relocatable --output all.o sentry/*/*.o
nm --defined-only all.o | grep -c ' T fdtable_get$'
