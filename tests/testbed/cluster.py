"""A Kubernetes of one node: etcd, the API server, a kubelet and containerd with its stock runc shim.

There is no scheduler or controller, so a pod names its node.
"""
import json
import secrets
import shutil
from pathlib import Path

from testbed import NODE_ADDRESS, runtime, succeed, wait_until
from testbed.engines import CRI_PLUGIN, Daemons, Engine
from testbed.images import busybox_image, make_image

FOLDER = Path("/run/cluster")
STATE_ROOT = Path("/run/runsc-c")
PAUSE = "localhost/pause:1"
ETCD = "http://127.0.0.1:2379"


def save(name, value):
    path = FOLDER / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))
    return path


class Cluster(Daemons, Engine):
    """`programs` is the folder with etcd, kube-apiserver, kubelet and kubectl. It has the busybox image."""

    def __init__(self, programs):
        super().__init__()
        self.programs = Path(programs)
        token = secrets.token_hex(16)
        self.client_config = save("client.json", {
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                      "certificate-authority": f"{FOLDER}/server/apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]})
        self.command = [self.programs / "kubectl", "--kubeconfig", self.client_config]
        endpoint = self.start_runtime()
        self.start_server(token)
        self.start_kubelet(endpoint)

    def start_runtime(self):
        save("cni/10-test.conflist", {"cniVersion": "0.4.0", "name": "test", "plugins": [
            {"type": "bridge", "bridge": "cni0", "isGateway": True,
             "ipam": {"type": "host-local", "subnet": "10.80.0.0/24", "dataDir": f"{FOLDER}/addresses"}}]})
        cri = f'plugins."{CRI_PLUGIN}"'
        address = self.start_containerd(cri_settings=f"""
            [{cri}]
            sandbox_image = "{PAUSE}"
            restrict_oom_score_adj = true
            [{cri}.cni]
            bin_dir = "/usr/lib/cni"
            conf_dir = "{FOLDER}/cni"
            [{cri}.containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            [{cri}.containerd.runtimes.runsc-c]
            runtime_type = "io.containerd.runc.v2"
            pod_annotations = ["runsc-c.*"]
            [{cri}.containerd.runtimes.runsc-c.options]
            BinaryName = "{runtime()}"
            Root = "{STATE_ROOT}"
            """)
        pause = make_image(PAUSE, {"pause": Path(shutil.which("catatonit")).read_bytes()}, ["/pause", "-P"])
        for image in (pause, busybox_image()):
            succeed("ctr", "--address", address, "--namespace", "k8s.io", "images", "import", image)
        return f"unix://{address}"

    def start_server(self, token):
        self.start("etcd", [self.programs / "etcd", "--data-dir", FOLDER / "etcd", "--listen-client-urls", ETCD,
                            "--advertise-client-urls", ETCD], lambda: True)
        key = save("accounts.key", succeed("openssl", "genrsa", "2048"))
        self.start("kube-apiserver", [
            self.programs / "kube-apiserver", "--etcd-servers", ETCD, "--cert-dir", FOLDER / "server",
            "--bind-address", "127.0.0.1", "--advertise-address", NODE_ADDRESS,
            "--service-cluster-ip-range", "10.81.0.0/24", "--kubelet-preferred-address-types", "InternalIP",
            "--token-auth-file", save("tokens.csv", f"{token},admin,1,system:masters\n"),
            "--service-account-key-file", key, "--service-account-signing-key-file", key,
            "--service-account-issuer", "https://localhost",
            "--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition"],
            lambda: self.run("get", "namespace", "default").returncode == 0)

    def start_kubelet(self, endpoint):
        signals = ("memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available",
                   "imagefs.inodesFree")
        config = save("kubelet.json", {
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": endpoint, "address": NODE_ADDRESS, "readOnlyPort": 0,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"}, "cgroupDriver": "cgroupfs", "cgroupRoot": "/",
            "failCgroupV1": False, "failSwapOn": False, "protectKernelDefaults": True, "oomScoreAdj": 0,
            "makeIPTablesUtilChains": False, "resolvConf": "/etc/resolv.conf", "syncFrequency": "2s",
            "volumePluginDir": f"{FOLDER}/plugins", "imageGCHighThresholdPercent": 100,
            "evictionHard": dict.fromkeys(signals, "0%")})
        self.start("kubelet", [self.programs / "kubelet", "--config", config, "--kubeconfig", self.client_config,
                               "--cert-dir", FOLDER / "kubelet", "--node-ip", NODE_ADDRESS],
                   lambda: self.run("get", "node", "node").returncode == 0)
        wait_until(lambda: self.run("wait", "--for=condition=Ready", "node/node").returncode == 0, "a ready node")

    def apply(self, value):
        self.succeed("apply", "--validate=false", "--filename", "-", input=json.dumps(value))

    def get(self, kind, name):
        return json.loads(self.succeed("get", kind, name, "--output", "json"))
