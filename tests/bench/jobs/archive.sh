# shellcheck shell=sh
tar --create --file packages.tar --directory /usr/lib/python3 dist-packages
for _ in 1 2; do
    tar --extract --file packages.tar
    diff --recursive --no-dereference dist-packages /usr/lib/python3/dist-packages
    rm -r dist-packages
done
ls
