#!/usr/bin/env python3
"""demo.py RUNTIME COMMAND: runs a shell command in a throw-away sandbox with a busybox rootfs."""
import subprocess
import sys

from bundle import Bundle


def main(runtime, command):
    with Bundle(runtime) as bundle:
        bundle.install_busybox()
        bundle.config["process"].update(args=["sh", "-c", command],
                                        terminal=sys.stdin.isatty() and sys.stdout.isatty())
        bundle.save()
        return subprocess.call(bundle.command("run", "--bundle", bundle.path, "demo"))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
