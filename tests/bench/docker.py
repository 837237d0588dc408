"""The comparison under real Docker, with its seccomp profile and a cgroup. It runs in the test bed."""
import contextlib
import subprocess
import sys
import tempfile

from bench import compare
from bench.cases import CASES
from bench.containers import ENVIRONMENT, TIMEOUT_SECONDS
from testbed.engines import Docker

IMAGE = "localhost/bench:1"


class DockerRuntime:
    """The time is that of `docker start --attach`, which includes the engine's own work."""

    def __init__(self, docker, name, guest):
        self.docker = docker
        self.options = [f"--runtime={name}", *(f"--env={setting}" for setting in ENVIRONMENT),
                        *(f"--volume={source}:{destination}:ro" for destination, source in guest.mounts.items())]

    @contextlib.contextmanager
    def container(self, arguments, folder="/srv", cores=None):
        with tempfile.TemporaryDirectory() as work:
            name = self.docker.succeed("create", *self.options, f"--volume={work}:/work", f"--workdir={folder}",
                                       f"--cpus={cores or 0}", IMAGE, *arguments).strip()
            try:
                yield [*self.docker.command, "start", "--attach", name]
            finally:
                self.docker.succeed("rm", "--force", name)


@contextlib.contextmanager
def docker_runtimes(commands, guest):
    # Docker keeps the name runc for itself.
    runtimes = {f"bench-{name}": {"path": command[0], "runtimeArgs": command[1:]} for name, command in commands.items()}
    with Docker({"runtimes": runtimes, "default-runtime": "runc"}) as docker:
        print("Making the image", file=sys.stderr)
        with subprocess.Popen(["tar", "--create", "--directory", guest.rootfs, "."], stdout=subprocess.PIPE) as tar:
            docker.succeed("import", "-", IMAGE, stdin=tar.stdout, timeout=TIMEOUT_SECONDS)
        yield {name: DockerRuntime(docker, f"bench-{name}", guest) for name in commands}


if __name__ == "__main__":
    # An idle container's cost would be mostly that of containerd's shim.
    sys.exit(compare.main(__doc__, [case for case in CASES if case.name != "idle"], docker_runtimes))
