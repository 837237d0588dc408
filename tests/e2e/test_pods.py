"""Several containers in one sandbox, made from bundles like those of a kubelet and of Docker."""
import contextlib
import copy
import json
import os
import select
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

from bundle import TIMEOUT_SECONDS, bind
from e2e.case import ID, WAIT_FOREVER, SandboxTest, children_of, is_alive
from e2e.network import lend_programs, server_context

MEBIBYTE = 1 << 20
CONTAINERD = ("io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id")
CRI_O = ("io.kubernetes.cri-o.ContainerType", "io.kubernetes.cri-o.SandboxID")
FILE_NAMES = {"network": "net"}
COMMANDS = 'echo $$ $(ps -o comm >/dev/listed; sort -u /dev/listed)'


class PodTest(SandboxTest):
    """The container ID starts the sandbox. Each member has a bundle of its own on the same rootfs."""

    keys = CONTAINERD

    def start_pod(self, *global_options):
        self.config["annotations"] = self.config.get("annotations", {}) | (
            {self.keys[0]: "sandbox", self.keys[1]: ID} if self.keys else {})
        self.set_script("echo ready; exec cat")
        self.pod = self.spawn(*global_options, "run", ID)
        self.read_until(self.pod.stdout.fileno(), "ready\n")
        self.wait_for_status("running")

    def pid_of(self, name):
        return json.loads(self.succeed("state", name))["pid"]

    def bundle_for(self, name, script, shared=("network", "ipc", "uts"), peer=ID, change=None):
        config = copy.deepcopy(self.config)
        config["root"]["path"] = str(self.bundle.rootfs)
        config["process"]["args"] = ["sh", "-c", script] if isinstance(script, str) else script
        if "cgroupsPath" in config["linux"]:
            config["linux"]["cgroupsPath"] += f"-{name}"
        if self.keys:
            config["annotations"][self.keys[0]] = "container"
        config["hostname"] = "" if "uts" in shared else name
        pid = self.pid_of(peer)
        for namespace in config["linux"]["namespaces"]:
            if namespace["type"] in shared:
                namespace["path"] = f"/proc/{pid}/ns/{FILE_NAMES.get(namespace['type'], namespace['type'])}"
        if change:
            change(config)
        folder = self.bundle.path / name
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        return ["run", "--bundle", folder, name]

    def member_output(self, script, **options):
        return self.succeed(*self.bundle_for("brief", script, **options))

    def start_member(self, name, script="echo ready; exec head -n 1", **options):
        command = self.spawn(*self.bundle_for(name, script, **options))
        self.read_until(command.stdout.fileno(), "ready\n")
        self.wait_until(lambda: json.loads(self.succeed("state", name))["status"] == "running")
        return command

    def assert_answers(self, command):
        self.assertEqual(command.communicate(b"alive\n", TIMEOUT_SECONDS), (b"alive\n", b""))
        self.assertEqual(command.returncode, 0)


def python(source):
    return ["/usr/bin/python3", "-uIS", "-c", "import os\nfrom socket import *\n" + textwrap.dedent(source)]


class Views(PodTest):
    def test_each_container_has_its_own_processes_and_mounts(self):
        self.start_pod()
        self.start_member("web", "touch /tmp/mine; sleep 1000 & echo ready; wait")
        self.assertEqual(self.member_output(f"{COMMANDS}; ls /tmp; hostname"), "1 COMMAND ps sh\nbox\n")
        self.assertEqual(self.succeed("exec", "web", "ls", "/tmp"), "mine\n")
        self.assertNotIn("cat", self.succeed("ps", "web"))
        self.assertNotIn("sh", self.succeed("ps", ID))

    def test_a_shared_process_view(self):
        self.start_pod()
        everything = ("network", "ipc", "uts", "pid")
        first = self.start_member("first", "sleep 1000 & echo ready; read line", shared=everything)
        self.assertRegex(self.member_output("cat /proc/1/comm; pidof sleep sh", shared=everything),
                         r"\Acat\n\d+( \d+)+\n\Z")
        self.assertNotIn("cat", self.succeed("ps", "first"))
        second = self.start_member("second", shared=everything)
        self.succeed("kill", "--all", "first", "TERM")
        self.assertEqual(self.finish(first), 143)
        self.assert_answers(second)

    def test_the_processes_of_a_member_end_with_it(self):
        self.start_pod()
        self.member_output("sleep 1000 &", shared=("network", "ipc", "uts", "pid"))
        self.assertNotRegex(self.succeed("exec", ID, "ps", "-o", "stat,comm"), r"[RS] +(sleep|sh)")

    def test_a_debugger_joins_the_view_of_another_member(self):
        self.start_pod()
        target = self.start_member("target", "echo ready; exec tail")
        debugger = self.start_member("debugger", shared=("network", "ipc", "uts", "pid"), peer="target")
        self.wait_until(lambda: self.succeed("exec", "debugger", "cat", "/proc/1/comm") == "tail\n")
        target.stdin.close()
        self.assertEqual((self.finish(target), self.finish(debugger)), (0, 137))

    def test_the_annotations_of_cri_o(self):
        self.keys = CRI_O
        self.start_pod()
        self.start_member("web", shared=("network",))
        self.assertEqual(len(children_of(self.pid_of("web"))), 1, "it has a Gofer, and no Sentry")
        self.start_member("apart", shared=())
        self.assertGreater(len(children_of(self.pid_of("apart"))), 1, "it shares nothing, so not the Sentry either")
        stranger = self.bundle_for("stranger", "true",
                                   change=lambda config: config["annotations"].update({CONTAINERD[1]: "web"}))
        self.refuse(stranger, *(keys[1] for keys in (CONTAINERD, CRI_O)), "disagree")


class Sharing(PodTest):
    def setUp(self):
        super().setUp()
        self.volume = self.bundle.path / "volume"
        self.volume.mkdir()
        lend_programs(self.bundle)
        self.process["env"] = ["PATH=/bin:/usr/bin"]
        self.start_pod()
        self.config["mounts"].append(bind(self.volume, "/volume"))

    def test_sockets(self):
        server = self.start_member("server", python("""
            listeners = [create_server(("127.0.0.1", 8080)), create_server("\\0name", family=AF_UNIX),
                         create_server("/volume/socket", family=AF_UNIX)]
            print("ready")
            for listener in listeners:
                peer = listener.accept()[0]
                peer.send(b"%d" % int.from_bytes(peer.getsockopt(SOL_SOCKET, SO_PEERCRED, 12)[:4], "little"))
            send_fds(peer, [b"file"], [os.open("/proc/1/comm", os.O_RDONLY), os.pipe()[0]])
            """))
        self.assertEqual(self.member_output(python("""
            for family, address in (AF_INET, ("127.0.0.1", 8080)), (AF_UNIX, "\\0name"), (AF_UNIX, "/volume/socket"):
                client = socket(family)
                client.connect(address)
                print(client.recv(1).decode())
            name, pipe = recv_fds(client, 4, 2)[1]
            print(os.read(pipe, 1), os.fstat(name).st_size)
            """)), "0\n0\n0\nb'' 0\n")
        self.assertEqual(self.finish(server), 0)

    def test_a_pidfd_gives_no_way_into_another_view(self):
        server = self.start_member("server", python("""
            listener = create_server("\\0name", family=AF_UNIX)
            child = os.spawnlp(os.P_NOWAIT, "sleep", "sleep", "1000")
            print("ready")
            send_fds(listener.accept()[0], [b"child"], [os.pidfd_open(child)])
            print(input())
            """))
        self.assertEqual(self.member_output(python("""
            import signal
            client = socket(AF_UNIX)
            client.connect("\\0name")
            handle = recv_fds(client, 4, 1)[1][0]
            os.fork() or os._exit(0)  # it has the same pid here
            for call, *arguments in (signal.pidfd_send_signal, handle, 9), (os.waitid, os.P_PIDFD, handle, os.WEXITED):
                try:
                    call(*arguments)
                except OSError as error:
                    print(error.strerror)
            """)), "Invalid argument\nNo child processes\n")
        self.assert_answers(server)

    def test_objects_outlast_the_member_that_made_them(self):
        maker = self.start_member("maker", python("""
            listener = create_server("/volume/socket", family=AF_UNIX)
            os.mkfifo("/volume/fifo")
            made = [os.open(path, os.O_RDWR | os.O_CREAT) for path in ("/volume/fifo", "/volume/file", "/tmp/file")]
            for each in made:
                os.write(each, b"kept")
            made += [os.open(path, os.O_RDONLY) for path in ("/", "/proc/1", "/proc/meminfo")]
            print("ready")
            peer = listener.accept()[0]
            send_fds(peer, [b"all"], made + [listener.fileno(), os.openpty()[0]])
            input()
            """))
        heir = self.start_member("heir", python("""
            import contextlib, mmap
            client = socket(AF_UNIX)
            client.connect("/volume/socket")
            held = recv_fds(client, 3, 8)[1]
            fifo = os.open("/volume/fifo", os.O_RDWR)
            mappings = [mmap.mmap(each, 4) for each in held[1:3]]
            print("ready")
            input()
            for each in held:
                os.set_blocking(each, False)
                for call in os.fstat, os.listdir, os.fsync, lambda fd: os.pread(fd, 9, 0), os.close:
                    with contextlib.suppress(OSError):
                        call(each)
            print(os.read(fifo, 9), *[each[:] for each in mappings], client.recv(1))
            """))
        self.succeed("kill", "maker", "KILL")
        self.assertEqual(self.finish(maker), 137)
        self.assertEqual(heir.communicate(b"\n", TIMEOUT_SECONDS), (b"b'kept' b'kept' b'kept' b''\n", b""))
        self.assertEqual(self.member_output("echo alive"), "alive\n")

    def test_fifos_and_locks(self):
        holder = self.start_member("holder", """
            cd /volume; mkfifo fifo; exec 3>file 4<.; flock 3; flock 4; echo ready; cat fifo; exec 3>&- 4<&-; read line
            """)
        self.assertEqual(self.succeed("exec", "holder", "grep", "-c", "FLOCK", "/proc/locks"), "2\n")
        self.assertEqual(self.member_output("""
            cat /proc/locks; cd /volume; exec 3>file 4<.; flock -n 3 || echo file; flock -n 4 || echo folder
            echo through > fifo; flock 3 && flock 4 && echo taken"""), "file\nfolder\ntaken\n")
        self.assertEqual(holder.communicate(b"\n", TIMEOUT_SECONDS), (b"through\n", b""))

    def test_mappings_futexes_and_system_v_objects(self):
        prelude = """
            import ctypes, mmap
            c = ctypes.CDLL(None)
            file = os.open("/volume/memory", os.O_RDWR | os.O_CREAT)
            os.ftruncate(file, 4096)
            memory = mmap.mmap(file, 4096)
            word = ctypes.byref(ctypes.c_int.from_buffer(memory))
            c.shmat.restype = ctypes.POINTER(ctypes.c_int)
            number = c.shmget(7, 4096, 0o1600)
            segment = c.shmat(number, None, 0)
            """
        waiter = self.start_member("waiter", python(prelude + """
            print("ready")
            c.syscall(202, word, 0, 0, None)
            print(memory[8], segment[0])
            """))
        self.assertEqual(self.member_output(python(prelude + """
            print(open("/proc/sysvipc/shm").readlines()[1].split()[6])
            memory[8], segment[0] = 5, 6
            while c.syscall(202, word, 1, 1) == 0:
                os.sched_yield()
            """)), "2\n")
        self.assertEqual(waiter.communicate(timeout=TIMEOUT_SECONDS), (b"5 6\n", b""))


class Failures(PodTest):
    def setUp(self):
        super().setUp()
        self.config["linux"]["cgroupsPath"] = self.bundle.path.name
        self.start_pod()
        self.bystander = self.start_member("bystander")

    def limited(self, **resources):
        return {"change": lambda config: config["linux"].update(resources=resources)}

    def test_limits_and_usage_are_each_containers_own(self):
        limits = self.limited(memory={"limit": 128 * MEBIBYTE, "swap": 128 * MEBIBYTE}, pids={"limit": 8})
        small = self.start_member("small", **limits)
        stubs = json.loads(self.succeed("ps", "--format", "json", "small"))
        self.assertEqual(len(stubs), 1)
        self.assertIn("-small", Path(f"/proc/{stubs[0]}/cgroup").read_text())
        self.assertRegex(self.succeed("exec", "small", "cat", "/proc/meminfo"), r"MemTotal: +131072 ")
        self.assertEqual(self.runsc("exec", "small", "awk", 'BEGIN { for (s = "x";;) s = s s }').returncode, 137)
        forks = self.runsc("exec", "small", "sh", "-c", "while :; do sleep 1000 >&- 2>&- & done")
        self.assertIn("can't fork", forks.stderr)
        self.assertEqual(self.succeed("exec", "bystander", "sh", "-c", "echo | cat | cat"), "\n")
        self.assert_answers(small)
        self.assert_answers(self.bystander)

    def test_a_member_ends_alone_and_leaves_nothing(self):
        sentry = self.host_process("sentry")
        self.member_output("true")

        def holdings():
            return len(os.listdir(f"/proc/{sentry}/fd")), len(children_of(sentry))
        before = holdings()
        for end in (lambda pid: self.succeed("kill", "victim", "KILL"), lambda pid: os.kill(pid, signal.SIGKILL),
                    lambda pid: os.kill(children_of(pid)[0], signal.SIGKILL),
                    lambda pid: self.succeed("delete", "--force", "victim")):
            victim = self.start_member("victim", WAIT_FOREVER)
            pid = self.pid_of("victim")
            end(pid)
            self.assertEqual(self.finish(victim), 137)
        self.refuse(self.bundle_for("victim", ["missing"]), "executable file not found")
        # The pools of stubs may not have been full before, but a leak would show five times over.
        self.wait_until(lambda: all(now < then + 5 for now, then in zip(holdings(), before)))
        self.assertEqual(self.bundle.containers(), [ID, "bystander"])
        self.assert_answers(self.bystander)

    def test_a_members_cgroup_goes_even_if_the_sentry_is_slow(self):
        victim = self.start_member("victim")
        folders = json.loads((self.bundle.state_root / "victim/runsc-c.json").read_text())["cgroup"].values()
        sentry = self.host_process("sentry")
        os.kill(sentry, signal.SIGSTOP)
        os.kill(self.pid_of("victim"), signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            victim.wait(0.4)
        os.kill(sentry, signal.SIGCONT)
        self.assertEqual(self.finish(victim), 137)
        self.assertEqual([folder for folder in folders if os.path.exists(folder)], [])

    def test_a_container_that_fills_its_budget_leaves_the_others_theirs(self):
        full = self.start_member("full", "for each in /tmp /dev/shm; do cat /dev/zero > $each/zeros 2>&-; done; "
                                         "echo ready; read line",
                                 **self.limited(memory={"limit": 128 * MEBIBYTE}))
        self.assertEqual(self.succeed("exec", "bystander", "sh", "-c", "head -c 20000000 /dev/zero > /tmp/zeros"), "")
        self.succeed("kill", "full", "KILL")
        self.assertEqual(self.finish(full), 137)

    def test_a_memory_file_is_charged_to_the_container_that_made_it(self):
        shutil.copy(self.runtime.parent / "tests/guests/hog", self.bundle.rootfs / "bin")
        small = self.limited(memory={"limit": 32 * MEBIBYTE})
        for _ in range(2):
            self.assertEqual(self.member_output("hog memory-file-bytes 640", **small).split()[0], "ENOSPC")
            self.assertEqual(self.succeed("exec", "bystander", "hog", "memory-file-bytes", "640"), "unlimited 640\n")

    def test_pausing_one_container(self):
        sleeper = self.start_member("sleeper")
        for name in (ID, "sleeper"):
            self.succeed("pause", name)
        sleeper.stdin.write(b"later\n")
        sleeper.stdin.flush()
        self.assert_answers(self.bystander)
        self.assertEqual(select.select([sleeper.stdout], [], [], 0.1)[0], [])
        for name in (ID, "sleeper"):
            self.succeed("resume", name)
        self.assertEqual(sleeper.communicate(timeout=TIMEOUT_SECONDS), (b"later\n", b""))
        doomed = self.start_member("doomed", "echo ready; while :; do :; done")
        self.succeed("pause", "doomed")
        self.succeed("kill", "doomed", "KILL")
        self.assertEqual(self.finish(doomed), 137)

    def test_the_members_end_with_the_pod(self):
        late = self.bundle_for("late", "true")
        stand_in = self.pid_of("bystander")
        self.succeed("kill", ID, "KILL")
        self.assertEqual((self.finish(self.pod), self.finish(self.bystander)), (137, 137))
        self.assertFalse(is_alive(stand_in))
        self.refuse(late, "ipc namespace", "not that of a running")
        self.assert_nothing_left()


class Policies(PodTest):
    def test_every_container_trusts_the_sandboxs_authority(self):
        _, roots = server_context(self.bundle.path, ["api.example"])
        self.start_pod("--ca-bundle", roots)
        self.start_member("early")
        policy = self.bundle.path / "policy.json"
        policy.write_text('{"egress": {"inspect": ["api.example"]}}')
        self.succeed("policy", "set", ID, policy)
        script = "tail -n 5 $SSL_CERT_FILE"
        authority = self.succeed("exec", ID, "sh", "-c", script)
        self.assertNotIn(authority, roots.read_text())
        self.assertEqual(self.succeed("exec", "early", "sh", "-c", script), authority)
        self.assertEqual(self.member_output(script), authority)

    def test_no_member_can_reach_the_hosts_files(self):
        _, roots = server_context(self.bundle.path, ["api.example"])
        places = {name: self.bundle.path / name for name in ("secrets", "logs", "policies")}
        for place in places.values():
            place.mkdir()
        token, policy = places["secrets"] / "token", places["policies"] / "policy.json"
        token.write_text("key")
        policy.write_text(json.dumps({"egress": {"credentials": [
            {"host": "api.example", "header": "X-Key", "from_file": str(token)}]}}))
        log = ("--audit-log", places["logs"] / "audit")
        self.start_pod("--ca-bundle", roots, *log)

        def mounting(name):
            return {"change": lambda config: config["mounts"].append(bind(places[name], "/volume"))}
        for name, words in ("secrets", "the credential"), ("policies", "the policy"):
            member = self.start_member("early", **mounting(name))
            self.refuse(["policy", "set", ID, policy], words, "within the guest's reach")
            self.assert_answers(member)
        self.succeed("policy", "set", ID, policy)
        self.refuse(self.bundle_for("late", "true", **mounting("secrets")), "the credential")
        self.refuse([*log, *self.bundle_for("late", "true", **mounting("logs"))], "the audit log")

    def test_a_member_has_the_sandboxs_quota(self):
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"limits": {"disk_write_bytes": MEBIBYTE}}))
        self.start_pod("--policy", policy)
        self.assertIn("quota", self.member_output(f"dd if=/dev/zero of=/large bs={MEBIBYTE} count=8 2>&1; true"))

    def test_a_member_has_the_quota_of_a_sandbox_without_a_network(self):
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"limits": {"disk_write_bytes": MEBIBYTE}}))
        self.start_pod("--network=none", "--policy", policy)
        self.assertIn("quota", self.member_output(f"dd if=/dev/zero of=/large bs={MEBIBYTE} count=8 2>&1; true"))


class Paths(PodTest):
    """With no annotations, as from Docker and podman."""

    keys = None

    def test_only_what_is_named_is_shared(self):
        self.start_pod()
        self.start_member("server", "echo served > /tmp/page; httpd -p 127.0.0.1:8080 -h /tmp; echo ready; cat",
                          shared=("ipc", "network"))
        script = "exec 2>&1; hostname; cat /proc/1/comm; wget -qO- 127.0.0.1:8080/page; true"
        self.assertRegex(self.member_output(script, shared=("pid",)), r"\Abrief\ncat\n.*refused\n\Z")
        self.assertRegex(self.member_output(script, shared=("uts",)), r"\Abox\nsh\n.*refused\n\Z")
        self.assertEqual(self.member_output(script, shared=("network",)), "brief\nsh\nserved\n")

    def test_namespaces_of_other_runtimes_are_refused(self):
        self.start_pod()
        other = self.enterContext(subprocess.Popen(["unshare", "--ipc", "--uts", "sh", "-c", "hostname far; echo; cat"],
                                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        other.stdout.readline()

        def joining(kind):
            def change(config):
                config["hostname"] = ""
                kept = [each for each in config["linux"]["namespaces"] if each["type"] != kind]
                config["linux"]["namespaces"] = kept + [{"type": kind, "path": f"/proc/{other.pid}/ns/{kind}"}]
            return self.bundle_for("joiner", "hostname", shared=(), change=change)
        for kind in ("ipc", "pid"):
            self.refuse(joining(kind), f"{kind} namespace /proc/{other.pid}/ns/{kind}")
        self.assertEqual(self.succeed(*joining("uts")), "far\n")
        self.assertEqual(self.succeed(*joining("cgroup")), "sandbox\n")

    def test_the_policy_is_set_on_the_first_container(self):
        self.start_pod()
        policy = self.bundle.path / "policy.json"
        policy.write_text('{"egress": {"allow": []}}')
        apart = self.start_member("apart", shared=("ipc",))
        self.refuse(["policy", "set", "apart", policy], "first container")
        self.refuse(["policy", "set", ID, policy], "apart", "another network")
        self.assert_answers(apart)
        self.start_member("early")
        self.succeed("policy", "set", ID, policy)
        for peer in ID, "early":
            self.refuse(self.bundle_for("apart", "true", shared=("pid",), peer=peer), "must share its network")

    def test_the_hosts_namespace_leads_into_no_sandbox(self):
        namespaces = self.config["linux"]["namespaces"]
        namespaces[:] = [each for each in namespaces if each["type"] != "ipc"]
        self.start_pod()

        def joining(pid):
            return {"shared": (), "change": lambda config: config["linux"]["namespaces"].append(
                {"type": "ipc", "path": f"/proc/{pid}/ns/ipc"})}
        self.refuse(self.bundle_for("stranger", "true", **joining(os.getpid())), "not that of a running")
        self.assertEqual(self.member_output("echo in", **joining(self.pid_of(ID))), "in\n")

    def test_a_member_cannot_have_a_policy_of_its_own(self):
        self.start_pod()
        policy = {"runsc-c.policy.narrow": '{"egress": {"allow": []}}'}
        for shared in (("ipc",), ("ipc", "network")):
            arguments = self.bundle_for("joiner", "true", shared=shared,
                                        change=lambda config: config.update(annotations=policy))
            self.refuse(arguments, "network policy")
            self.refuse(["--audit-log", self.bundle.path / "audit", *self.bundle_for("joiner", "true", shared=shared)],
                        "audit log")
        self.refuse(["--network", "none", *self.bundle_for("joiner", "true")], "network policy")
