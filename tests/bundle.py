"""OCI bundles for the tests: a scratch folder with a rootfs, a config.json and a state root."""
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 120


def mount(destination, kind, *options):
    return {"destination": destination, "type": kind, "source": kind, "options": list(options)}


def bind(source, destination, *options):
    return {"destination": destination, "type": "bind", "source": str(source),
            "options": ["rbind", *options]}


def default_config():
    return {
        "ociVersion": "1.2.0",
        "hostname": "box",
        "root": {"path": "rootfs"},
        "process": {"user": {"uid": 0, "gid": 0}, "args": ["true"], "cwd": "/",
                    "env": ["PATH=/bin"]},
        "mounts": [mount("/proc", "proc"),
                   mount("/dev", "tmpfs", "mode=755"),
                   mount("/dev/pts", "devpts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
                   mount("/dev/shm", "tmpfs", "mode=1777"),
                   mount("/sys", "sysfs", "ro"),
                   mount("/tmp", "tmpfs", "mode=1777")],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
    }


class Bundle:
    """Closing it deletes its containers and its folder. The rootfs starts empty."""

    def __init__(self, runtime, *options):
        self.runtime = str(runtime)
        self.options = options
        self.path = Path(tempfile.mkdtemp(prefix="runsc-c-test-"))
        self.path.chmod(0o755)
        self.rootfs = self.path / "rootfs"
        self.rootfs.mkdir()
        self.rootfs.chmod(0o755)
        self.state_root = self.path / "state"
        self.config = default_config()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for container in self.containers():
            subprocess.run(self.command("delete", "--force", container), check=False)
        shutil.rmtree(self.path)

    def containers(self):
        return sorted(entry.name for entry in self.state_root.glob("*"))

    def save(self):
        (self.path / "config.json").write_text(json.dumps(self.config))

    def install_busybox(self):
        programs = self.rootfs / "bin"
        programs.mkdir()
        busybox = shutil.which("busybox")
        shutil.copy(busybox, programs)
        for name in subprocess.check_output([busybox, "--list"], text=True).split():
            if name != "busybox":
                (programs / name).symlink_to("busybox")

    def grant(self, *capabilities):
        self.config["process"]["capabilities"] = {
            kind: list(capabilities) for kind in ("bounding", "effective", "permitted")}

    def command(self, *arguments):
        return [self.runtime, *self.options, "--root", str(self.state_root), *map(str, arguments)]
