"""Containers that share namespaces, under Docker and podman."""
from engines.case import IDLE, NAME, EngineTest
from testbed.engines import Docker, Podman
from testbed.images import BUSYBOX

SERVER = f"echo served >/tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp; echo noted >/dev/shm/note; {IDLE}"
LOOK = "exec 2>&-; wget -qO- 127.0.0.1; cat /dev/shm/note; pidof httpd >/dev/null && echo seen; true"


class UnderDocker(EngineTest):
    @classmethod
    def setUpClass(cls):
        cls.engine = cls.enterClassContext(Docker())

    def test_each_kind_alone_and_all_together(self):
        self.start("--ipc", "shareable", script=SERVER)
        outputs = {"--network": "served\n", "--ipc": "noted\n", "--pid": "seen\n"}
        for option, output in outputs.items():
            self.assertEqual(self.output_of(LOOK, f"{option}=container:{NAME}"), output)
        self.assertEqual(self.output_of(LOOK, *(f"{option}=container:{NAME}" for option in outputs)),
                         "".join(outputs.values()))

    def test_a_member_with_a_network_of_its_own(self):
        self.start()
        self.start(f"--pid=container:{NAME}", name="member", script=f"httpd -h /etc; {IDLE}")
        address = self.engine.inspect("member")["NetworkSettings"]["IPAddress"]
        self.assertIn("root", self.execute(f"wget -qO- {address}/passwd"))
        self.engine.succeed("pause", NAME)
        self.engine.succeed("exec", "member", "true")
        self.engine.succeed("unpause", NAME)
        self.engine.succeed("stop", "member")
        self.assertEqual(self.state("member")["ExitCode"], 3)
        self.assertTrue(self.state()["Running"])

    def test_a_container_of_runc_cannot_be_joined(self):
        self.start("--runtime", "runc", "--ipc", "shareable")
        for kind in ("ipc", "pid"):
            done = self.run_script("true", f"--{kind}=container:{NAME}")
            self.assertEqual(done.returncode, 125)
            self.assertIn(f"cannot join the {kind} namespace", done.stderr)


class UnderPodman(EngineTest):
    @classmethod
    def setUpClass(cls):
        cls.engine = Podman()

    def test_a_pod(self):
        for shared, output in (("ipc,net,uts", "served\nnoted\n"), ("ipc,net,uts,pid", "served\nnoted\nseen\n")):
            self.engine.succeed("pod", "create", "--name", "pod", "--share", shared, "--infra-image", BUSYBOX,
                                "--infra-command", "sleep 10000")
            self.addCleanup(self.engine.run, "pod", "rm", "--force", "--time", "0", "pod")
            self.start("--pod", "pod", script=SERVER)
            self.assertEqual(self.output_of(f"hostname; {LOOK}", "--pod", "pod"), f"pod\n{output}")
            self.doCleanups()
