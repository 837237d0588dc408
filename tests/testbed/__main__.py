"""Builds the test bed around a command, and takes it down again."""
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from testbed import CGROUPS, MARKER, NODE_ADDRESS, succeed, wait_until

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
TESTS = Path(__file__).resolve().parent.parent

# A kubelet rewrites these unless they have these values already, and no namespace contains them.
KUBELET_SYSCTLS = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
                   "kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000}


def hierarchies():
    """The mount point, the controllers and this process's cgroup, for each hierarchy."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if (CGROUPS / "cgroup.controllers").exists():
        # A version 2 cgroup with processes cannot hand controllers down, so the root must do.
        return [(CGROUPS, "", "/")]
    found = [(CGROUPS / (names.removeprefix("name=") or "unified"), names, own) for _, names, own in lines]
    return [hierarchy for hierarchy in found if hierarchy[0].is_dir()]


def make_cgroup(path):
    path.mkdir()
    if not (path / "cgroup.controllers").exists():
        for file in path.parent.glob("cpuset.[cm][pe][um]s"):
            (path / file.name).write_text(file.read_text())


def join_cgroups(paths):
    for path in paths:
        (path / "cgroup.procs").write_text("0")


def remove_cgroup(path):
    for state in path.rglob("freezer.state"):
        state.write_text("THAWED")

    def is_removed():
        for folder, _, _ in os.walk(path, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not path.exists()
    wait_until(is_removed, f"the removal of {path}")


def mount(kind, target, options="rw"):
    os.makedirs(target, exist_ok=True)
    succeed("mount", "-t", kind, "-o", options, kind, target)


def make_files_private(scratch):
    """The daemons also write outside the folders that they are given."""
    mount("tmpfs", "/run", "mode=755")
    mount("tmpfs", "/dev/shm")
    if succeed("stat", "--file-system", "--format=%T", scratch) == "overlayfs\n":
        mount("tmpfs", scratch)  # An overlay cannot be the upper layer of another.
    for folder in (scratch / "lib", scratch / "log", Path("/run/etc"), Path("/run/etc.work"), Path("/run/home")):
        folder.mkdir()
    for name in ("lib", "log"):
        succeed("mount", "--bind", scratch / name, f"/var/{name}")
    mount("overlay", "/etc", "lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work")
    # Engines replace a name server on loopback with a public one.
    for name, text in {"resolv.conf": f"nameserver {NODE_ADDRESS}", "machine-id": uuid.uuid4().hex,
                       "hosts": f"127.0.0.1 localhost\n{NODE_ADDRESS} node"}.items():
        Path("/etc", name).unlink(missing_ok=True)
        Path("/etc", name).write_text(text + "\n")
    shutil.rmtree("/etc/runsc-c", ignore_errors=True)


def make_cgroups_private():
    wanted = hierarchies()
    succeed("umount", "--lazy", "/sys")
    mount("sysfs", "/sys")
    if wanted[0][0] != CGROUPS:
        mount("tmpfs", CGROUPS, "mode=755")
    for point, names, _ in wanted:
        mount("cgroup" if names else "cgroup2", point, names.replace("name=", "none,name=") or "rw")
        for alias in names.split(",") if "," in names else []:
            (CGROUPS / alias).symlink_to(point.name)
        make_cgroup(point / "daemons")
    join_cgroups(point / "daemons" for point, _, _ in wanted)


def make_sysctls_private():
    for path in ("/proc/sys", "/proc/sys/net"):
        succeed("mount", "--bind", path, path)
    succeed("mount", "-o", "remount,bind,ro", "/proc/sys")
    for name, value in KUBELET_SYSCTLS.items():
        if Path("/proc/sys", name).exists():
            stand_in = Path("/run", name.replace("/", "."))
            stand_in.write_text(f"{value}\n")
            succeed("mount", "--bind", stand_in, Path("/proc/sys", name))


def inside(scratch, command):
    """This is the first process of the new namespaces."""
    make_files_private(scratch)
    make_cgroups_private()
    make_sysctls_private()
    succeed("mount", "--make-rshared", "/")
    succeed("hostname", "node")
    succeed("ip", "-batch", "-", input="link set lo up\nlink add node0 type bridge\n"
                                       f"address add {NODE_ADDRESS}/32 dev node0\nlink set node0 up\n")
    MARKER.touch()
    os.execvp("catatonit", ["catatonit", "--", *command])


def outside(runtime, command):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="runsc-c-testbed-", dir="/var/tmp")))
        scratch.chmod(0o755)
        cgroups = [point / own.lstrip("/") / scratch.name for point, _, own in hierarchies()]
        for path in cgroups:
            make_cgroup(path)
            stack.callback(remove_cgroup, path)
        environment = {"PATH": PATH, "HOME": "/run/home", "TERM": "xterm", "PYTHONPATH": str(TESTS),
                       "PYTHONDONTWRITEBYTECODE": "1", "RUNSC_C": str(Path(runtime).resolve())}
        holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child", "--mount-proc",
             sys.executable, "-m", "testbed", "--inside", scratch, *command],
            env=environment, preexec_fn=lambda: join_cgroups(cgroups))
        stack.callback(holder.wait)
        stack.callback(holder.kill)
        return holder.wait()


if __name__ == "__main__":
    if len(sys.argv) < 3 or os.geteuid() != 0:
        sys.exit("usage, as root: python3 -m testbed RUNTIME COMMAND...")
    if sys.argv[1] == "--inside":
        inside(Path(sys.argv[2]), sys.argv[3:])
    sys.exit(outside(sys.argv[1], sys.argv[2:]))
