"""What the jobs work on. As a program, it builds their Debian root in the named cache: the test bed cannot."""
import io
import json
import sys
import tarfile
from pathlib import Path

from run_gallery import debian_rootfs

PACKAGES = ("gcc git libc6-dev make nodejs npm postgresql python3-hypothesis python3-numpy python3-pytest "
            "python3-venv redis-server")


def obtain_rootfs(cache):
    return debian_rootfs(cache.resolve(), {"bench": PACKAGES})


def pack_node_modules(rootfs, folder, count=60):
    """Makes the npm job's packages from Debian's. They are left with no dependencies, to need no registry."""
    modules = rootfs / "usr/share/nodejs"
    manifests = sorted(path for path in modules.glob("*/package.json") if not path.parent.is_symlink())
    for manifest in {*manifests[:count], modules / "semver/package.json"}:
        name = manifest.parent.name
        with tarfile.open(folder / f"{name}.tgz", "w:gz", compresslevel=1) as archive:
            contents = json.dumps({"name": name, "version": "1.0.0"}).encode()
            entry = tarfile.TarInfo("package/package.json")
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
            archive.add(manifest.parent, "package", filter=lambda other: None if other.name == entry.name else other)


if __name__ == "__main__":
    obtain_rootfs(Path(sys.argv[1]))
