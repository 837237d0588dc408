# shellcheck shell=bash
# A package with a script, links and a setgid program is built, installed, upgraded and purged.
build() {
    install -d -m 755 tree/DEBIAN tree/usr/bin
    printf '%s\n' "Package: greeter" "Version: $1" "Architecture: all" "Maintainer: Nobody <nobody@localhost>" \
        "Description: greets" >tree/DEBIAN/control
    printf '%s\n' '#!/bin/sh' "echo hello $1" >tree/usr/bin/greet
    printf '%s\n' '#!/bin/sh' 'greet >>/var/log/greetings' >tree/DEBIAN/postinst
    chgrp mail tree/usr/bin/greet
    chmod 2755 tree/usr/bin/greet
    chmod 755 tree/DEBIAN/postinst
    ln -f tree/usr/bin/greet tree/usr/bin/greet-hard
    ln -sf greet tree/usr/bin/greet-soft
    dpkg-deb --build tree "greeter-$1.deb"
}

for version in 1 2; do
    build $version
    dpkg --refuse-unsafe-io -i greeter-$version.deb
    expect "hello $version" greet-soft
    expect "2755 mail 2" stat -c '%a %G %h' /usr/bin/greet-hard
done
expect $'hello 1\nhello 2' cat /var/log/greetings
expect "" dpkg --verify greeter
dpkg --purge greeter
expect "" find /usr/bin -name 'greet*'
