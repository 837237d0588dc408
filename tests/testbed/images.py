"""Images made by hand, so that no test needs a registry."""
import functools
import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

from testbed import succeed

BUSYBOX = "localhost/busybox:1"
FOLDER = Path("/run/images")


def archive_of(files):
    """`files` maps a name to a program's bytes, a link's target or a folder's mode."""
    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.mode, entry.size = 0o644 if name.startswith("etc/") else 0o755, len(content)
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.type, entry.mode = tarfile.DIRTYPE, content
            archive.addfile(entry, io.BytesIO(content) if entry.isfile() else None)
    return result.getvalue()


def make_image(tag, files, command):
    """Gives the path of a one-layer archive for `docker load`, `podman load` or `ctr images import`."""
    layer = archive_of(files)
    config = {"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": command},
              "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
              "history": [{"created_by": "tar"}]}
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / f"{tag.replace('/', '-').replace(':', '-')}.tar"
    path.write_bytes(archive_of({"manifest.json": json.dumps(manifest).encode(),
                                 "config.json": json.dumps(config).encode(), "layer.tar": layer}))
    return path


def busybox_files():
    program = shutil.which("busybox")
    links = {f"bin/{name}": "busybox" for name in succeed(program, "--list").split()}
    return {"bin": 0o755, "etc": 0o755, "root": 0o700, "tmp": 0o1777, **links,
            "bin/busybox": Path(program).read_bytes(),
            "etc/passwd": b"root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n",
            "etc/group": b"root:x:0:\nuser:x:1000:\n"}


@functools.cache
def busybox_image():
    return make_image(BUSYBOX, busybox_files(), ["sh"])
