"""Network namespaces, and servers in them, for tests that need somewhere to connect to."""
import concurrent.futures
import contextlib
import ctypes
import ipaddress
import os
import socket
import ssl
import struct
import subprocess
import threading

from bundle import TIMEOUT_SECONDS, bind
from e2e.case import ID, SandboxTest

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

# From the ranges for documentation. The namespaces lead nowhere else.
GUEST, SERVER, OTHER = "192.0.2.2", "192.0.2.1", "192.0.2.3"
GUEST_SIX, SERVER_SIX = "2001:db8::2", "2001:db8::1"


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def in_new_thread(action):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


class Namespace(contextlib.ExitStack):
    """A new network namespace, or the one at `path`. Closing it stops its servers."""

    def __init__(self, path=None):
        super().__init__()

        def create():
            check(LIBC.unshare(CLONE_NEWNET))
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.fd = os.open(path, os.O_RDONLY) if path else in_new_thread(create)
        self.callback(os.close, self.fd)
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"

    def call(self, action):
        def inside():
            check(LIBC.setns(self.fd, CLONE_NEWNET))
            return action()
        return in_new_thread(inside)

    def configure(self, *commands):
        self.call(lambda: subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True))

    def unbound(self, address, kind=socket.SOCK_STREAM):
        """A socket of the address's family."""
        made = self.call(lambda: socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind))
        made.settimeout(TIMEOUT_SECONDS)
        return self.enter_context(made)

    def bound(self, address, port, kind=socket.SOCK_STREAM):
        made = self.unbound(address, kind)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen(128)
        return made

    def connect(self, address, port):
        made = self.unbound(address)
        made.connect((address, port))
        return made

    def serve(self, address, port, handle):
        """Calls handle(connection) in a thread for each. Gives the list of the peers that have come."""
        listener = self.bound(address, port)
        peers = []

        def attend(connection):
            with connection, contextlib.suppress(OSError):
                handle(connection)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    connection, peer = listener.accept()
                    peers.append(peer[0])
                    threading.Thread(target=attend, args=[connection], daemon=True).start()
        threading.Thread(target=accept, daemon=True).start()
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        return peers

    def serve_datagrams(self, address, port, answer=lambda data: data):
        """Replies to each with answer(data), unless that is None. Gives the list of those that have come."""
        server = self.bound(address, port, socket.SOCK_DGRAM)
        heard = []

        def attend():
            with contextlib.suppress(OSError):
                while (arrival := server.recvfrom(65536))[1]:
                    heard.append(arrival[0])
                    if (reply := answer(arrival[0])) is not None:
                        server.sendto(reply, arrival[1])

        def stop():
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
        threading.Thread(target=attend, daemon=True).start()
        self.callback(stop)
        return heard


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


def serve_names(namespace, addresses, server=SERVER):
    """A resolver for a dictionary of names and addresses. Gives the queries that have come."""
    def answer(query):
        end, labels = 12, []
        while query[end]:
            labels.append(query[end + 1:end + 1 + query[end]].decode().lower())
            end += 1 + query[end]
        address = addresses.get(".".join(labels))
        data = ipaddress.ip_address(address).packed if address else b""
        kind = int.from_bytes(query[end + 1:end + 3], "big")
        found = (kind, len(data)) in ((1, 4), (28, 16))
        record = struct.pack(">HHHIH", 0xc00c, kind, 1, 60, len(data)) + data if found else b""
        header = struct.pack(">5H", 0x8180 if address else 0x8183, 1, found, 0, 0)
        return query[:2] + header + query[12:end + 5] + record
    return namespace.serve_datagrams(server, 53, answer)


def server_context(folder, names):
    """For a TLS server with those names. Also gives the path of its self-signed certificate."""
    roots, key = folder / "roots", folder / "key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/O=test", "-addext", "subjectAltName=DNS:" + ",DNS:".join(names),
                    "-keyout", key, "-out", roots], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(roots, key)
    return context, roots


def use_resolver(bundle):
    (bundle.rootfs / "etc").mkdir(exist_ok=True)
    (bundle.rootfs / "etc/resolv.conf").write_text(f"nameserver {SERVER}\n")


def join(inside, outside):
    """Gives `inside` an eth0, with a default route to `outside`."""
    outside.configure("link set lo up", f"link add peer type veth peer name eth0 netns {inside.path}",
                      f"address add {SERVER}/24 dev peer", f"address add {OTHER}/24 dev peer",
                      f"address add {SERVER_SIX}/64 dev peer nodad", "link set peer up")
    inside.configure("link set lo up", f"address add {GUEST}/24 dev eth0", f"address add {GUEST_SIX}/64 dev eth0 nodad",
                     "link set eth0 up", f"route add default via {SERVER}")


def set_network(config, path):
    """Makes the container join the namespace at `path`, or have a new one for None."""
    (network,) = [each for each in config["linux"]["namespaces"] if each["type"] == "network"]
    network.pop("path", None)
    network.update({"path": path} if path else {})


def lend_programs(bundle):
    """Lets the guest run the host's programs, from /usr/bin."""
    for folder in ("/usr", "/lib", "/lib64", "/etc/alternatives"):
        bundle.config["mounts"].append(bind(os.path.realpath(folder), folder, "ro"))


class NetworkTest(SandboxTest):
    """The container is in `inside`, which is joined to `outside`."""

    def setUp(self):
        super().setUp()
        self.inside = self.enterContext(Namespace())
        self.outside = self.enterContext(Namespace())
        join(self.inside, self.outside)
        set_network(self.config, self.inside.path)
        lend_programs(self.bundle)

    def set_python(self, source):
        """The source has errno, os, select, socket's names, this module's addresses and error_of."""
        prelude = ("import errno, os, select\nfrom socket import *\n"
                   f"GUEST, SERVER, OTHER, GUEST_SIX, SERVER_SIX = {GUEST, SERVER, OTHER, GUEST_SIX, SERVER_SIX}\n"
                   "def error_of(call, *arguments):\n"
                   "    try: call(*arguments)\n"
                   "    except OSError as error: return errno.errorcode[error.errno]\n"
                   "if True:")
        self.process["args"] = ["/usr/bin/python3", "-uIS", "-c", prelude + source]
        self.bundle.save()

    def python(self, source, *global_options):
        """Runs source that starts on a new line and is indented, and gives its output."""
        self.set_python(source)
        return self.succeed(*global_options, "run", ID)

    def python_in_background(self, source, *global_options):
        """Returns once the source has printed "ready"."""
        self.set_python(source)
        command = self.spawn(*global_options, "run", ID)
        self.read_until(command.stdout.fileno(), "ready\n")
        return command

    def expect_success(self, command):
        _, errors = command.communicate(b"\n", TIMEOUT_SECONDS)
        self.assertEqual((command.returncode, errors.decode()), (0, ""))
