"""Pods under a real kubelet. It runs in the test bed, with the folder of Kubernetes' programs in KUBERNETES."""
import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

from bundle import TIMEOUT_SECONDS
from e2e.case import process_files
from testbed import CGROUPS, NODE_ADDRESS, wait_until
from testbed.cluster import STATE_ROOT, Cluster
from testbed.images import BUSYBOX

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "kubernetes"
IDLE = "trap 'exit 0' TERM; sleep 10000 & wait"
MEBIBYTE = 1 << 20
HOLD = f'BEGIN {{ for (s = 1; length(s) < {32 * MEBIBYTE};) s = s s; system("touch /tmp/full; sleep 10000") }}'
LENT = ["usr", "lib", "lib64"]  # the node's programs


def container(name, script=IDLE, mounts=(), **more):
    return {"name": name, "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", script],
            "volumeMounts": [{"name": mount, "mountPath": f"/{mount}", "readOnly": mount in LENT}
                             for mount in mounts]} | more


def processes_named(prefix):
    found = []
    for path in process_files("comm"):
        with contextlib.suppress(OSError):
            if path.read_text().startswith(prefix):
                found.append(int(path.parent.name))
    return found


class Pods(unittest.TestCase):
    """Each test has one pod, and ends by checking that its deletion leaves nothing."""

    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(Cluster(os.environ["KUBERNETES"]))
        cls.cluster.succeed("apply", "--validate=false", "--filename", EXAMPLES / "runtime-class.yaml")

    def setUp(self):
        self.name = self.id().rsplit(".test_", 1)[1].replace("_", "-")[:60]

    def start(self, *containers, annotations=None, **spec):
        self.cluster.apply({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": self.name, "annotations": annotations},
            "spec": {"runtimeClassName": "runsc-c", "nodeName": "node", "dnsPolicy": "Default",
                     "containers": containers} | spec})
        self.await_readiness()

    def await_readiness(self):
        self.addCleanup(self.delete)
        done = self.cluster.run("wait", "--for=condition=Ready", f"--timeout={TIMEOUT_SECONDS - 10}s",
                                f"pod/{self.name}")
        if done.returncode != 0:
            self.fail(self.cluster.succeed("describe", "pod", self.name))

    def delete(self):
        self.cluster.succeed("delete", "pod", self.name, "--ignore-not-found")
        wait_until(lambda: not processes_named("runsc-c") and not list(STATE_ROOT.glob("*/*")), "the pod's end")

    def status(self, name):
        status = self.cluster.get("pod", self.name)["status"]
        listed = [each for kind, items in status.items() if kind.lower().endswith("containerstatuses")
                  for each in items]
        return next((each for each in listed if each["name"] == name), {"state": {}})

    def wait_for(self, name, condition):
        def reached():
            time.sleep(0.25)  # kubectl is too heavy to run without a break
            status = self.status(name)
            return condition(status) and status
        return wait_until(reached, f"the state awaited of {name}")

    def execute(self, name, script, *options, **more):
        return self.cluster.run("exec", *options, self.name, "--container", name, "--", "sh", "-c", script, **more)

    def output(self, name, script):
        done = self.execute(name, script)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def logs(self, name, *options):
        return self.cluster.succeed("logs", self.name, "--container", name, *options)

    def forward(self, port):
        forwarder = self.enterContext(subprocess.Popen(
            [*self.cluster.command, "port-forward", "--address", "127.0.0.1", self.name, f":{port}"],
            stdout=subprocess.PIPE, text=True))
        self.addCleanup(forwarder.kill)
        return re.search(r"127\.0\.0\.1:\d+", forwarder.stdout.readline())[0]

    def test_an_init_container_and_two_others(self):
        probe = {"periodSeconds": 1, "timeoutSeconds": 20}
        healthy = probe | {"exec": {"command": ["test", "-e", "/tmp/healthy"]}}
        self.start(
            container("web", "echo serving; httpd -f -p 127.0.0.1:8080 -h /data & httpd -f -p 8081 -h /data & " + IDLE,
                      ["data"], readinessProbe=probe | {"httpGet": {"port": 8081, "path": "/page"}},
                      livenessProbe=probe | {"tcpSocket": {"port": 8081}, "failureThreshold": 30}),
            container("side", "touch /tmp/healthy; echo life >> /data/lives; cat /data/lives; " + IDLE, ["data"],
                      startupProbe=healthy | {"failureThreshold": 30}, livenessProbe=healthy | {"failureThreshold": 1}),
            initContainers=[container("prepare", "echo made > /data/page; uname -r", ["data"])],
            volumes=[{"name": "data", "emptyDir": {}}])
        self.assertIn("runsc-c", self.logs("prepare"))
        self.assertEqual(self.logs("web"), "serving\n")
        self.assertEqual(len(processes_named("runsc-c-sentry")), 1)
        self.assertEqual(len(processes_named("runsc-c-gofer")), 3)

        self.assertEqual(self.output("side", "wget -qO- 127.0.0.1:8080/page; hostname; pidof httpd; cat /proc/1/comm"),
                         f"made\n{self.name}\nsh\n")
        self.assertEqual(self.execute("side", "exit 7").returncode, 7)
        self.assertEqual(self.execute("side", "tr a-z A-Z", "--stdin", input="text\n").stdout, "TEXT\n")
        with urllib.request.urlopen(f"http://{self.forward(8080)}/page", timeout=TIMEOUT_SECONDS) as page:
            self.assertEqual(page.read(), b"made\n")

        self.output("side", "rm /tmp/healthy")
        self.wait_for("side", lambda status: status["restartCount"] == 1 and status["ready"])
        self.assertEqual((self.logs("side", "--previous"), self.logs("side")), ("life\n", "life\nlife\n"))
        self.assertEqual(self.output("side", "wget -qO- 127.0.0.1:8080/page"), "made\n")
        self.assertEqual(self.status("web")["restartCount"], 0)

    def test_volumes_and_ipc_agree(self):
        prelude = """import ctypes, fcntl, mmap, os, socket
c = ctypes.CDLL(None)
queue = c.msgget(7, 0o1600)
file = os.open("/dev/shm/memory", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 4096)
memory = mmap.mmap(file, 4096)
lock = open("/data/lock", "w")
"""
        first = """fcntl.lockf(lock, fcntl.LOCK_EX)
os.mkfifo("/data/fifo")
server = socket.create_server("/data/socket", family=socket.AF_UNIX)
memory[:6] = b"mapped"
c.msgsnd(queue, (1).to_bytes(8, "little") + b"queued", 6, 0)
while True:
    server.accept()[0].send(open("/data/fifo", "rb").read())
"""
        second = """message = ctypes.create_string_buffer(14)
c.msgrcv(queue, message, 6, 0, 0)
client = socket.socket(socket.AF_UNIX)
client.connect("/data/socket")
with open("/data/fifo", "w") as fifo:
    fifo.write("piped")
print(message[8:].decode(), memory[:6].decode(), client.recv(5).decode())
fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""
        command = ["/usr/bin/python3", "-IS", "-c", prelude + first]
        self.start(container("first", mounts=["data", *LENT], command=command),
                   container("second", mounts=["data", *LENT]), terminationGracePeriodSeconds=1,
                   volumes=[{"name": "data", "emptyDir": {}},
                            *({"name": name, "hostPath": {"path": f"/{name}"}} for name in LENT)])
        done = self.execute("second", "/usr/bin/python3 -IS", "--stdin", input=prelude + second)
        self.assertEqual(done.stdout, "queued mapped piped\n", done.stderr)
        self.assertIn("BlockingIOError", done.stderr)

    def test_the_example(self):
        self.name = "example"
        text = (EXAMPLES / "pod.yaml").read_text().replace("image: busybox", f"image: {BUSYBOX}")
        self.cluster.succeed("apply", "--validate=false", "--filename", "-",
                             input=text.replace("\nspec:\n", "\nspec:\n  nodeName: node\n  dnsPolicy: Default\n"))
        self.await_readiness()
        self.assertIn("runsc-c", self.output("web", "wget -qO- 127.0.0.1:8080"))

    def test_a_terminal(self):
        self.start(container("shell"))
        leader, follower = os.openpty()
        self.addCleanup(os.close, leader)
        self.addCleanup(os.close, follower)
        self.assertEqual(self.execute("shell", "tty", "--stdin", "--tty", stdin=follower).stdout, "/dev/pts/0\n")

    def test_config_map_updates(self):
        def publish(value):
            self.cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"},
                                "data": {"colour": value}})
        publish("red")
        self.start(container("reader", mounts=["settings"], securityContext={
            "runAsUser": 1000, "readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}),
            volumes=[{"name": "settings", "configMap": {"name": "settings"}}])
        self.assertEqual(self.output("reader", "id -u; cat /settings/colour"), "1000\nred")
        publish("green")
        self.output("reader", "until grep -q green /settings/colour; do sleep 0.1; done 2>&-")

    def test_graceful_termination(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/run")))
        self.start(
            container("polite", "trap 'echo TERM >> /out/polite; exit 0' TERM; touch /tmp/set; sleep 10000 & wait",
                      ["out"], readinessProbe={"exec": {"command": ["test", "-e", "/tmp/set"]}, "periodSeconds": 1},
                      lifecycle={"preStop": {"exec": {"command": ["sh", "-c", "echo preStop >> /out/polite"]}}}),
            container("deaf", "exec sleep 10000"),
            terminationGracePeriodSeconds=5, volumes=[{"name": "out", "hostPath": {"path": str(folder)}}])
        self.delete()
        self.assertEqual((folder / "polite").read_text(), "preStop\nTERM\n")

    def test_limits_usage_and_oom(self):
        self.start(
            container("hog", "until [ -e /tmp/go ]; do sleep 0.1; done; exec awk 'BEGIN { for (s = 1;;) s = s s }'",
                      resources={"limits": {"memory": "64Mi", "cpu": "500m"}}),
            container("big", f"awk '{HOLD}' & {IDLE}", resources={"limits": {"memory": "256Mi"}},
                      readinessProbe={"exec": {"command": ["test", "-e", "/tmp/full"]}, "periodSeconds": 1}),
            restartPolicy="Never")
        for name, size in (("hog", 64), ("big", 256)):
            self.assertRegex(self.output(name, "cat /proc/meminfo"), rf"MemTotal: +{size * 1024} ")

        def usage():
            time.sleep(1)
            summary = json.loads(self.cluster.succeed("get", "--raw", "/api/v1/nodes/node/proxy/stats/summary"))
            sizes = {each["name"]: each.get("memory", {}).get("workingSetBytes", 0)
                     for pod in summary["pods"] or [] for each in pod["containers"] or []}
            return sizes.get("hog") and sizes.get("big", 0) > 32 * MEBIBYTE and sizes
        self.assertLess(wait_until(usage, "a count of each container's memory")["hog"], 16 * MEBIBYTE)
        folders = CGROUPS.glob(f"**/{self.status('hog')['containerID'].split('/')[-1]}")
        (quota,) = {path.read_text().split()[0] for folder in folders
                    for path in (folder / "cpu.max", folder / "cpu.cfs_quota_us") if path.exists()}
        self.assertEqual(quota, "50000")

        self.execute("hog", "touch /tmp/go")
        ended = self.wait_for("hog", lambda status: "terminated" in status["state"])["state"]["terminated"]
        self.assertEqual((ended["exitCode"], ended["reason"]), (137, "OOMKilled"))
        self.assertRegex(self.output("big", "pidof awk"), r"\d+")

    def test_shared_process_namespace(self):
        self.start(container("first", "tail -f /dev/null & " + IDLE), container("second"), shareProcessNamespace=True)
        self.assertEqual(self.output("second", "until pidof tail >&-; do sleep 0.1; done; cat /proc/1/comm"), "pause\n")
        self.output("second", "kill $(pidof tail)")
        self.output("first", "while pidof tail >/dev/null; do sleep 0.1; done")

    def test_an_ephemeral_container_and_a_sidecar(self):
        self.start(container("main", "exec tail -f /dev/null"), terminationGracePeriodSeconds=1,
                   initContainers=[container("sidecar", restartPolicy="Always")])
        self.cluster.succeed("debug", self.name, "--image", BUSYBOX, "--image-pull-policy", "Never", "--target", "main",
                             "--container", "debugger", "--profile", "general", "--", "cat", "/proc/1/comm")
        self.wait_for("debugger", lambda status: "terminated" in status["state"])
        self.assertEqual(self.logs("debugger"), "tail\n")
        self.assertEqual(self.output("sidecar", "cat /proc/1/comm"), "sh\n")

    def test_the_hosts_network(self):
        self.start(container("web", "httpd -f -p 8090 -h /etc & " + IDLE,
                             readinessProbe={"tcpSocket": {"port": 8090}, "periodSeconds": 1}),
                   container("client"), hostNetwork=True)
        self.assertIn("root", self.output("client", "wget -qO- 127.0.0.1:8090/passwd"))
        with urllib.request.urlopen(f"http://{NODE_ADDRESS}:8090/passwd", timeout=TIMEOUT_SECONDS) as page:
            self.assertIn(b"root", page.read())

    def test_an_egress_policy_covers_every_container(self):
        for port in (8091, 8092):
            server = self.enterContext(subprocess.Popen(["busybox", "httpd", "-f", "-p", str(port), "-h", "/run"]))
            self.addCleanup(server.kill)
        Path("/run/page").write_text("outside\n")
        policy = {"egress": {"allow": ["10.80.0.1:8091"]}}
        self.start(container("first"), container("second"), annotations={"runsc-c.policy.narrow": json.dumps(policy)})
        for name in ("first", "second"):
            self.assertEqual(self.output(name, "wget -qO- 10.80.0.1:8091/page"), "outside\n")
            self.assertEqual(self.execute(name, "wget -qO- 10.80.0.1:8092/page").returncode, 1)
