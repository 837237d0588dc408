"""containerd, dockerd and podman, set up for the test bed. Daemons log to /var/log/NAME.log."""
import contextlib
import json
import os
import subprocess
from pathlib import Path

from bundle import TIMEOUT_SECONDS
from testbed import NODE_ADDRESS, run, runtime, succeed, wait_until
from testbed.images import busybox_image

CRI_PLUGIN = "io.containerd.grpc.v1.cri"


class Daemons(contextlib.ExitStack):
    """Closing it stops them, the last first."""

    def start(self, name, command, is_ready):
        runtime()
        log = Path(f"/var/log/{name}.log")
        with log.open("a") as output:
            daemon = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=output,
                                      stderr=output, start_new_session=True)
        self.callback(daemon.wait, TIMEOUT_SECONDS)
        self.callback(daemon.terminate)
        wait_until(lambda: daemon.poll() is not None or is_ready(), f"the start of {name}")
        if daemon.poll() is not None:
            raise AssertionError(f"{name} ended:\n{log.read_text()}")
        return daemon

    def start_containerd(self, name="containerd", cri_settings=None):
        """Gives its socket. `cri_settings` is TOML; without it there is no CRI."""
        address = Path(f"/run/{name}.sock")
        disabled = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
        config = Path(f"/run/{name}.toml")
        config.write_text(f'version = 2\nroot = "/var/lib/{name}"\nstate = "/run/{name}"\n'
                          f'disabled_plugins = {json.dumps(disabled + ([] if cri_settings else [CRI_PLUGIN]))}\n'
                          f'[grpc]\naddress = "{address}"\n{cri_settings or ""}')
        self.start(name, ["containerd", "--config", config], address.exists)
        return address


class Engine:
    """A client. `command` is the start of its command line."""

    command = []

    def run(self, *arguments, **options):
        return run(*self.command, *arguments, **options)

    def succeed(self, *arguments, **options):
        return succeed(*self.command, *arguments, **options)

    def inspect(self, name):
        return json.loads(self.succeed("inspect", name))[0]


class Docker(Daemons, Engine):
    """Has the busybox image. `settings` go into daemon.json, where runsc-c is the default runtime."""

    command = ["docker"]
    config = Path("/etc/docker/daemon.json")
    state_root = Path("/run/docker/runtime-runc/moby")

    def __init__(self, settings=None):
        super().__init__()
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(json.dumps({
            "containerd": str(self.start_containerd()), "cgroup-parent": "/docker", "bip": "10.78.0.1/24",
            "exec-opts": ["native.cgroupdriver=cgroupfs"], "dns": [NODE_ADDRESS],
            "default-address-pools": [{"base": "10.79.0.0/16", "size": 24}],
            "runtimes": {"runsc-c": {"path": runtime()}}, "default-runtime": "runsc-c"} | (settings or {})))
        # BuildKit ignores the default runtime, and runs the first "runc" in the daemon's PATH.
        for_builds = Path("/run/buildkit-runtime/runc")
        if not for_builds.exists():
            for_builds.parent.mkdir()
            for_builds.symlink_to(runtime())
        self.daemon = self.start("dockerd", ["env", f"PATH={for_builds.parent}:{os.environ['PATH']}", "dockerd"],
                                 lambda: self.run("version").returncode == 0)
        self.succeed("load", "--input", busybox_image())


class Podman(Engine):
    """Has the busybox image, and runs as root."""

    def __init__(self):
        config = Path("/run/containers.conf")
        config.write_text(f'[containers]\ndns_servers = ["{NODE_ADDRESS}"]\nlog_driver = "k8s-file"\n'
                          'default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
                          '[network]\nnetwork_backend = "cni"\nnetwork_config_dir = "/run/podman-networks"\n'
                          '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n')
        os.makedirs("/run/podman-networks", exist_ok=True)
        # conmon drops a file named "oom" into the working directory.
        self.command = ["env", "--chdir=/run", f"CONTAINERS_CONF={config}", "podman", "--runtime", runtime()]
        self.succeed("load", "--input", busybox_image())
