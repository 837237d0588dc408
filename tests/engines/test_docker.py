"""Docker, with runsc-c as its default runtime. Where it can, a test takes runc's result for the right one."""
import http.server
import json
import os
import re
import shutil
import threading
import unittest
import urllib.request
from pathlib import Path

from bundle import TIMEOUT_SECONDS
from engines.case import HOG, IDLE, NAME, EngineTest
from testbed import NODE_ADDRESS, runtime, succeed, wait_until
from testbed.engines import Docker
from testbed.images import BUSYBOX

MEBIBYTE = 1 << 20
WEB_SERVER = "echo served >/tmp/index.html; httpd -h /tmp; " + IDLE


def setUpModule():
    DockerTest.engine = unittest.enterModuleContext(Docker())


class DockerTest(EngineTest):
    def same_as_runc(self, script, *options, **more):
        """Gives the exit code and the output."""
        ours, theirs = (self.run_script(f"exec 2>&1; {script}", "--runtime", name, *options, **more)
                        for name in ("runsc-c", "runc"))
        self.assertEqual((ours.returncode, ours.stdout), (theirs.returncode, theirs.stdout), ours.stderr)
        return ours.returncode, ours.stdout

    def serve(self):
        """Gives the port of a web server on the node, which has a file named "page"."""
        (self.folder / "page").write_text("from the node\n")
        folder = self.folder

        class Handler(http.server.SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=folder)

            def log_message(self, *_):
                pass
        server = self.enterContext(http.server.HTTPServer(("", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.addCleanup(server.shutdown)
        return server.server_port


class Run(DockerTest):
    def test_it_is_a_sandbox(self):
        self.assertIn("runsc-c", self.output_of("uname -r"))
        self.assertNotIn("runsc-c", self.output_of("uname -r", "--runtime", "runc"))

    def test_streams_and_exit_code(self):
        done = self.run_script("cat; echo error >&2; exit 7", "-i", input="x" * 100000)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (7, "x" * 100000, "error\n"))

    def test_a_terminal(self):
        self.use_shell("run", "--rm", "-it", "-e", "PS1=prompt>", BUSYBOX, "sh")

    def test_init(self):
        self.assertEqual(self.same_as_runc("cat /proc/1/comm; echo $PPID; kill $$", "--init"),
                         (143, "docker-init\n1\n"))

    def test_user_and_environment(self):
        _, output = self.same_as_runc(
            "id; echo $HOME $A; pwd; umask; hostname; ulimit -n; touch /file; grep CapEff /proc/self/status",
            "-u", "user", "--group-add", "7", "-e", "A=b", "-w", "/new", "-h", "name", "--ulimit", "nofile=99")
        self.assertIn("uid=1000(user)", output)

    def test_read_only_with_volumes_and_tmpfs(self):
        (self.folder / "given").write_text("given\n")
        _, output = self.same_as_runc(
            "touch /file /fixed/file /scratch/file /named/file; cat /fixed/given; echo made >/shared/made;"
            "stat -c %a /scratch /root; chmod +x /scratch/file; /scratch/file; df /scratch | grep -c ' 1024 '",
            "--read-only", "-v", f"{self.folder}:/shared", "-v", f"{self.folder}:/fixed:ro", "-v", "/named",
            "--tmpfs", "/scratch:size=1m", "--tmpfs", "/root")
        self.assertEqual(output.count("Read-only file system"), 2)
        self.output_of("echo ours >/shared/made", "-v", f"{self.folder}:/shared")
        self.assertEqual((self.folder / "made").read_text(), "ours\n")

    def test_dropped_capabilities(self):
        _, output = self.same_as_runc("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; chown 5 /tmp",
                                      "--cap-drop", "CHOWN", "--security-opt", "no-new-privileges")
        self.assertIn("Operation not permitted", output)

    def test_exit_codes_of_failures(self):
        for code, arguments in [(125, ["--frob", BUSYBOX]), (125, ["--user", "nobody-here", BUSYBOX]),
                                (126, [BUSYBOX, "/etc/passwd"]), (126, [BUSYBOX, "/etc"]),
                                (127, [BUSYBOX, "absent"]), (127, [BUSYBOX, "/absent"])]:
            with self.subTest(arguments):
                ours, theirs = (self.engine.run("run", "--rm", "--runtime", name, *arguments).returncode
                                for name in ("runsc-c", "runc"))
                self.assertEqual((ours, theirs), (code, code))

    def test_privileged_gives_powers_inside_only(self):
        output = self.output_of("hostname other; hostname; grep -c 'CapEff.*ffff' /proc/self/status;"
                                "echo 77 >/proc/sys/net/core/somaxconn; ls /dev; find /dev -type b", "--privileged")
        self.assertEqual(output.split(), ["other", "1", "fd", "full", "mqueue", "null", "ptmx", "pts", "random",
                                          "shm", "stderr", "stdin", "stdout", "tty", "urandom", "zero"])

    def test_a_standard_device(self):
        self.assertEqual(self.same_as_runc("head -c 3 /dev/more | wc -c; stat -c '%a %t:%T' /dev/more",
                                           "--device", "/dev/zero:/dev/more"), (0, "3\n666 1:5\n"))

    def test_the_hosts_devices_and_processes_are_refused(self):
        os.mknod(self.folder / "disk", 0o60600, os.makedev(240, 0))
        for option, words in [(f"--device={self.folder}/disk:/dev/disk", "host device /dev/disk"),
                              ("--pid=host", "--pid=host")]:
            done = self.run_script("true", option)
            self.assertEqual(done.returncode, 125)
            self.assertIn(words, done.stderr)


class Limits(DockerTest):
    def test_memory(self):
        self.remove_later(NAME)
        self.engine.run("run", "--name", NAME, "-m", "64m", BUSYBOX, "sh", "-c", f"exec {HOG}")
        self.assertEqual(self.state()["ExitCode"], 137)
        wait_until(lambda: self.state()["OOMKilled"])

    def test_a_process_over_the_limit_dies_alone(self):
        script = f"exec 2>&-; head -c 80000000 /dev/zero >/big/file; {HOG}; echo $?"
        self.assertEqual(self.same_as_runc(script, "-m", "128m", "--tmpfs", "/big:size=100m"), (0, "137\n"))

    def test_pids(self):
        _, output = self.same_as_runc("for n in $(seq 2 20); do sleep 1000 & echo $n; done", "--pids-limit", "12")
        self.assertRegex(output, "\n12\n.*can't fork")

    def test_stats_and_update(self):
        self.start("-m", "200m", "--pids-limit", "50")
        stats = json.loads(self.engine.succeed("stats", "--no-stream", "--format", "{{json .}}", NAME))
        self.assertRegex(stats["MemUsage"], r"\A[1-9].* / 200MiB\Z")
        self.engine.succeed("update", "-m", "300m", "--memory-swap", "300m", "--cpus=0.5", "--pids-limit=60", NAME)
        self.assertEqual(self.execute("cd /sys/fs/cgroup; cat memory.max cpu.max pids.max; nproc").split(),
                         [str(300 * MEBIBYTE), "50000", "100000", "60", "1"])


class Running(DockerTest):
    def test_exec(self):
        self.start()
        self.assertEqual(self.execute("id -un; pwd; echo $A", "-u", "user", "-w", "/etc", "-e", "A=b"),
                         "user\n/etc\nb\n")
        done = self.engine.run("exec", "-i", NAME, "sh", "-c", "cat; exit 5", input="in")
        self.assertEqual((done.returncode, done.stdout), (5, "in"))
        self.assertEqual(self.engine.run("exec", NAME, "absent").returncode, 126)
        self.use_shell("exec", "-it", "-e", "PS1=prompt>", NAME, "sh")

    def test_attach_and_logs(self):
        self.start("-i", script="echo ready; read word; echo $word$word; echo error >&2; exit 4")
        reader, writer = map(self.enterContext, map(open, os.pipe(), "rw"))  # Docker detaches at the input's end
        print("ab", file=writer, flush=True)
        done = self.engine.run("attach", NAME, stdin=reader)
        self.assertEqual((done.returncode, done.stdout), (4, "abab\n"))
        done = self.engine.run("logs", NAME)
        self.assertEqual((done.stdout, done.stderr), ("ready\nabab\n", "error\n"))

    def test_restart_stop_and_kill(self):
        self.start(script=f"trap 'echo heard' USR1; echo >>/runs; {IDLE}")
        self.engine.succeed("kill", "--signal", "USR1", NAME)
        self.wait_for_log("heard\n")
        self.engine.succeed("restart", NAME)
        self.wait_for_log("heard\nready\n")
        self.assertEqual(self.execute("wc -l </runs"), "2\n")
        self.engine.succeed("stop", NAME)
        self.assertEqual(self.state()["ExitCode"], 3)
        self.engine.succeed("start", NAME)
        self.engine.succeed("kill", NAME)
        self.assertEqual(self.engine.succeed("wait", NAME), "137\n")

    def test_stop_kills_a_program_that_ignores_it(self):
        self.start(script="echo ready; exec sleep 1000")
        self.engine.succeed("stop", "--time", "1", NAME)
        self.assertEqual(self.state()["ExitCode"], 137)

    def test_pause(self):
        count = self.folder / "count"
        self.start("-v", f"{self.folder}:/shared",
                   script="echo >/shared/count; echo ready; while :; do echo >>/shared/count; sleep 0.01; done")
        self.engine.succeed("pause", NAME)
        size = count.stat().st_size
        self.assertEqual(self.state()["Status"], "paused")
        self.assertNotEqual(self.engine.run("exec", NAME, "true").returncode, 0)
        self.assertEqual(count.stat().st_size, size)
        self.engine.succeed("unpause", NAME)
        wait_until(lambda: count.stat().st_size > size)

    def test_top_and_ps(self):
        identity = self.start("-u", "1000", script="sleep 1000 & sleep 1000 & echo ready; wait")

        def listed():
            return re.findall(r"(?m)^ +1000 +(\d+) .* (\w+)$",
                              succeed(runtime(), "--root", Docker.state_root, "ps", identity))
        wait_until(lambda: listed() == [("1", "sh"), ("2", "sleep"), ("3", "sleep")])
        for _ in ("running", "paused"):
            rows = self.engine.succeed("top", NAME).splitlines()[1:]
            self.assertEqual([row.split()[-1] for row in rows], ["[runsc-c-guest]"] * 3)
            self.engine.run("pause", NAME)

    def test_cp_diff_and_commit(self):
        self.start(script=f"cat /etc/copied 2>&-; echo out >/tmp/made; rm /bin/vi; {IDLE}")
        for content in ("first\n", "and again\n"):
            (self.folder / "in").write_text(content)
            self.engine.succeed("cp", self.folder / "in", f"{NAME}:/etc/copied")
            self.assertEqual(self.execute("cat /etc/copied"), content)
        self.engine.succeed("cp", f"{NAME}:/tmp/made", self.folder)
        self.assertEqual((self.folder / "made").read_text(), "out\n")
        self.assertEqual(sorted(self.engine.succeed("diff", NAME).splitlines()),
                         ["A /etc/copied", "A /tmp/made", "C /bin", "C /etc", "C /tmp", "D /bin/vi"])
        self.engine.succeed("commit", NAME, "localhost/committed")
        self.assertEqual(self.engine.succeed("run", "--rm", "localhost/committed", "cat", "/tmp/made"), "out\n")

    def test_a_health_check(self):
        self.start("--health-cmd", "test -e /bin/sh", "--health-interval", "100ms")
        wait_until(lambda: self.state()["Health"]["Status"] == "healthy")


class Network(DockerTest):
    def fetch(self, port):
        return f"wget -qO- http://{NODE_ADDRESS}:{port}/page"

    def test_none(self):
        code, output = self.same_as_runc(f"ls /sys/class/net; {self.fetch(self.serve())}", "--network", "none")
        self.assertEqual((code, output[:3]), (1, "lo\n"))

    def test_host(self):
        self.assertEqual(self.same_as_runc(f"hostname; wget -qO- http://127.0.0.1:{self.serve()}/page",
                                           "--network", "host", "--uts", "host", "--ipc", "host"),
                         (0, "node\nfrom the node\n"))

    def test_a_published_port_and_a_shared_network(self):
        self.start("-p", "8080:80", script=WEB_SERVER)
        for address in ("127.0.0.1", NODE_ADDRESS):
            with urllib.request.urlopen(f"http://{address}:8080/", timeout=TIMEOUT_SECONDS) as answer:
                self.assertEqual(answer.read(), b"served\n")
        self.assertEqual(self.same_as_runc("wget -qO- http://127.0.0.1/", "--network", f"container:{NAME}"),
                         (0, "served\n"))

    def test_lookup_by_name(self):
        self.engine.succeed("network", "create", "own")
        self.addCleanup(self.engine.succeed, "network", "rm", "own")
        self.start("--network", "own", script=WEB_SERVER)
        self.assertEqual(self.same_as_runc(f"wget -qO- http://{NAME}/", "--network", "own"), (0, "served\n"))

    def test_the_host_configs_policy(self):
        allowed, denied = self.serve(), self.serve()
        script = f"exec 2>&-; {self.fetch(allowed)}; {self.fetch(denied)} || echo denied"
        self.assertEqual(self.output_of(script), "from the node\n" * 2)
        settings = Path("/etc/runsc-c")
        settings.mkdir()
        self.addCleanup(shutil.rmtree, settings)
        (settings / "policy.json").write_text(json.dumps({"egress": {"allow": [f"{NODE_ADDRESS}:{allowed}"]}}))
        (settings / "config.json").write_text(json.dumps({"flags": {"policy": str(settings / "policy.json")}}))
        self.assertEqual(self.output_of(script), "from the node\ndenied\n")


class Build(DockerTest):
    def test_each_builder(self):
        (self.folder / "given").write_text("given\n")
        for buildkit in "01":
            with self.subTest(buildkit=buildkit):
                (self.folder / "Dockerfile").write_text(
                    f"FROM {BUSYBOX}\nCOPY given /\nRUN uname -r >/kernel && mv /given /moved && mkdir /own && "
                    "chown user /own\nUSER user\nRUN id -u >/own/id\n")
                self.engine.succeed("build", "--no-cache", "--tag", "localhost/built", self.folder,
                                    env=os.environ | {"DOCKER_BUILDKIT": buildkit})
                output = self.engine.succeed("run", "--rm", "localhost/built", "cat", "/moved", "/own/id", "/kernel")
                self.assertRegex(output, r"\Agiven\n1000\n.*runsc-c\n\Z")
