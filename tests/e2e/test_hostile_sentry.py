"""A client in the Sentry's place, under its filter, tries to reach a host that the policy denies."""
import collections
import errno
import ipaddress
import json
import os
import socket
import struct
import subprocess

from bundle import bind
from e2e.case import ID
from e2e.network import OTHER, SERVER, NetworkTest, echo, serve_names

# abi/wire/network.h
DESCRIBE, ROUTE, BIND, CONNECT, LISTEN, ROOM, CONFIGURE, JOIN, SEND, CLOSE, UNIX_BIND, UNIX_CONNECT = range(1, 13)
REPLY, CONNECTED, ACCEPTED, RECEIVED = range(128, 132)
MESSAGE = struct.Struct("<QQQHBBI16sI16sIIIIHHII16s")
Notice = collections.namedtuple("Notice", "type error fd payload")

ORDER = struct.Struct("<q6Q2048s")
CALLS = {"socket": 41, "connect": 42, "accept": 43, "sendto": 44, "sendmsg": 46, "recvmsg": 47, "shutdown": 48,
         "bind": 49, "listen": 50, "setsockopt": 54, "sendmmsg": 307, "pwritev2": 328, "io_uring_setup": 425}
TCP, UDP, PING = socket.IPPROTO_TCP, socket.IPPROTO_UDP, socket.IPPROTO_ICMP
TCP_REPAIR, TCP_FASTOPEN_CONNECT, TCP_ULP, SO_ATTACH_FILTER, IPV6_RTHDR = 19, 30, 31, 26, 57
FORBIDDEN_OPTIONS = [(socket.SOL_IP, socket.IP_OPTIONS), (socket.IPPROTO_IPV6, IPV6_RTHDR), (TCP, TCP_REPAIR),
                     (TCP, TCP_FASTOPEN_CONNECT), (TCP, TCP_ULP), (socket.SOL_SOCKET, SO_ATTACH_FILTER)]


def packed(address):
    return ipaddress.IPv6Address(address if ":" in address else "::ffff:" + address).packed


def query_for(label):
    return b"id\1\0\0\1" + bytes(6) + bytes([len(label)]) + label + b"\7example\0\0\1\0\1"


class Ended(Exception):
    """The sandbox is gone."""


class Puppet:
    """Drives tests/unit/hostile_sentry.c."""

    def __init__(self, command):
        self.command = command
        self.link, self.base = self.read()[:2]

    def read(self):
        answer = self.command.stdout.read(ORDER.size)
        if not answer:
            raise Ended
        return ORDER.unpack(answer)

    def call(self, name, *arguments, memory=b""):
        """The memory is at self.base during the call, and in self.memory after it."""
        try:
            os.write(self.command.stdin.fileno(),
                     ORDER.pack(CALLS[name], *arguments, *[0] * (6 - len(arguments)), memory))
        except BrokenPipeError as error:
            raise Ended from error
        result, *_, self.memory = self.read()
        return result

    def write(self, fd, data):
        return self.call("sendto", fd, self.base, len(data), memory=data)

    def receive(self, fd):
        """Gives bytes, and a descriptor or -1."""
        header = struct.pack("<QQQQQQQ", 0, 0, self.base + 56, 1, self.base + 72, 24, 0)
        memory = header + struct.pack("<QQ16xi", self.base + 96, 1024, -1)
        while (length := self.call("recvmsg", fd, self.base, memory=memory)) == -errno.EAGAIN:
            continue
        return self.memory[96:96 + max(length, 0)], struct.unpack_from("<i", self.memory, 88)[0]

    def hear(self):
        data, fd = self.receive(self.link)
        if not data:
            self.read()
        fields = MESSAGE.unpack_from(data)
        return Notice(fields[3], fields[6], fd, data[MESSAGE.size:])

    def ask(self, kind, number, peer="::", port=0, protocol=TCP, family=socket.AF_INET, payload=b"", export=0):
        """Gives the error, and leaves in self.notices what came before it."""
        local = packed("0.0.0.0" if family == socket.AF_INET else "::")
        self.write(self.link, MESSAGE.pack(1, number, 0, kind, family, protocol, 0, local, 0, packed(peer), port,
                                           0, export, 1, 0, 0, 1, 0, b"\xff" * 16) + payload)
        self.notices = []
        while (notice := self.hear()).type != REPLY:
            self.notices.append(notice)
        return notice.error

    def next_notice(self):
        return self.notices.pop(0) if self.notices else self.hear()

    def connect(self, number, peer, port):
        assert self.ask(CONNECT, number, peer, port) == 0
        return self.next_notice().fd


class HostileSentry(NetworkTest):
    def setUp(self):
        super().setUp()
        build = self.runtime.parent
        subprocess.run(["cp", build / "tests/unit/hostile-runsc-c", build / "runsc-c-proxy", self.bundle.path],
                       check=True)
        self.bundle.runtime = str(self.bundle.path / "hostile-runsc-c")
        self.allowed = self.outside.serve(SERVER, 7, echo)
        self.outside.serve_datagrams(SERVER, 7)
        self.denied = [self.outside.serve(OTHER, 7, echo), self.outside.serve_datagrams(OTHER, 7),
                       self.inside.serve("0.0.0.0", 7, echo), self.inside.serve_datagrams("0.0.0.0", 7)]
        self.log = self.bundle.path / "log"
        self.policy = self.bundle.path / "policy.json"
        self.policy.write_text(json.dumps({"egress": {"allow": [SERVER]}}))
        self.bundle.save()

    def tearDown(self):
        self.assertEqual(self.denied, [[]] * 4)

    def start(self):
        self.runsc("delete", "--force", ID)
        self.log.write_text("")
        # Its own resolv.conf would be read at `start`, which this Sentry does not answer.
        command = self.spawn("--policy", self.policy, "--resolvers", SERVER, "--log", self.log, "create", ID)
        if self.finish(command) != 0:
            self.fail(command.stderr.read())
        return Puppet(command)

    def assert_fatal(self, words, action, *arguments, **options):
        self.assertRaises(Ended, action, *arguments, **options)
        self.wait_for_status("stopped")
        self.assertIn(words, self.log.read_text())

    def test_requests_for_a_denied_host_are_refused(self):
        sentry = self.start()
        fd = sentry.connect(1, SERVER, 7)
        self.assertEqual((sentry.write(fd, b"hi"), sentry.receive(fd)[0]), (2, b"hi"))
        for family in socket.AF_INET, socket.AF_INET6:
            self.assertEqual(sentry.ask(BIND, family, protocol=UDP, family=family), 0)
            self.assertEqual(sentry.ask(SEND, family, SERVER, 7, payload=b"hi"), 0)
            self.assertEqual(sentry.next_notice(), (RECEIVED, 0, -1, b"hi"))
            for peer, error in (OTHER, errno.EACCES), ("127.0.0.1", errno.ECONNREFUSED), ("0.0.0.0", errno.EINVAL):
                for port in 7, 0x10007:
                    self.assertEqual(sentry.ask(CONNECT, 99, peer, port, family=family), error)
                    self.assertEqual(sentry.ask(SEND, family, peer, port, payload=b"secret"), error)
            self.assertEqual(sentry.ask(JOIN, family, "233.252.0.1", 7), errno.EACCES)

    def start_under_a_name_rule(self):
        self.queries = serve_names(self.outside, {"a.example": SERVER, "b.example": OTHER})
        self.policy.write_text(json.dumps({"egress": {"allow": ["a.example"]}}))
        sentry = self.start()
        self.assertEqual(sentry.ask(BIND, 1, protocol=UDP), 0)
        return sentry

    def test_nothing_but_an_allowed_name_reaches_a_resolver(self):
        chosen = [self.outside.serve(OTHER, 53, echo), self.outside.serve_datagrams(OTHER, 53)]
        sentry = self.start_under_a_name_rule()
        stream = sentry.connect(2, OTHER, 53)
        forged = b"id\x81\x80\0\1\0\1" + query_for(b"a")[8:] + b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + packed(OTHER)[12:]
        for message, code in (query_for(b"b"), 3), (b"secret", 1), (forged, 1), (query_for(b"a") + b"secret", 0):
            self.assertEqual(sentry.ask(SEND, 1, OTHER, 53, payload=message), 0)
            self.assertEqual(sentry.next_notice().payload[3] & 15, code)
            sentry.write(stream, len(message).to_bytes(2, "big") + message)
            self.assertEqual(sentry.receive(stream)[0][5] & 15, code)
        self.assertEqual({query[12:] for query in self.queries}, {query_for(b"a")[12:]})
        self.assertEqual((sentry.ask(CONNECT, 3, OTHER, 7), chosen), (errno.EACCES, [[], []]))

    def test_a_name_rule_gives_only_a_socket_that_leads_through_the_proxy(self):
        heard = []

        def attend(connection):
            for line in connection.makefile("rb"):
                heard.append(line)
                if line == b"\r\n":
                    connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        self.outside.serve(SERVER, 80, attend)
        sentry = self.start_under_a_name_rule()
        self.assertEqual(sentry.ask(CONNECT, 2, SERVER, 80), errno.EACCES)
        self.assertEqual(sentry.ask(SEND, 1, SERVER, 53, payload=query_for(b"a")), 0)
        self.assertEqual(sentry.next_notice().payload[-4:], socket.inet_aton(SERVER))
        self.assertEqual(sentry.ask(SEND, 1, SERVER, 7, payload=b"secret"), errno.EACCES)
        requests = [("GET /", "b.example", b"403"), ("GET http://b.example/", "a.example", b"403"),
                    (f"CONNECT {OTHER}:7", "a.example", b"403"), ("GET /", "a.example", b"204")]
        for number, (start, host, status) in enumerate(requests, 3):
            fd = sentry.connect(number, SERVER, 80)
            sentry.write(fd, f"{start} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            self.assertEqual(sentry.receive(fd)[0].split()[1], status)
        self.assertEqual(b"".join(heard), b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")

    def test_a_donated_socket_cannot_be_aimed_elsewhere(self):
        address = struct.pack("<H", socket.AF_INET) + struct.pack(">H", 7) + socket.inet_aton(OTHER) + bytes(8)
        attempts = [lambda fd, at: ("connect", fd, at, 16), lambda fd, at: ("bind", fd, at, 16),
                    lambda fd, at: ("sendto", fd, at, 1, 0, at, 16), lambda fd, at: ("sendmsg", fd, at),
                    lambda fd, at: ("sendto", fd, at, 1, socket.MSG_FASTOPEN), lambda fd, at: ("sendmmsg", fd, at, 1),
                    lambda fd, at: ("listen", fd, 1), lambda fd, at: ("accept", fd),
                    lambda fd, at: ("socket", socket.AF_INET, socket.SOCK_STREAM),
                    lambda fd, at: ("io_uring_setup", 1, at)]
        attempts += [lambda fd, at, option=option: ("setsockopt", fd, *option, at, 4) for option in FORBIDDEN_OPTIONS]
        for attempt in attempts:
            sentry = self.start()
            fd = sentry.connect(1, SERVER, 7)
            self.assertEqual(sentry.call("setsockopt", fd, TCP, socket.TCP_NODELAY, sentry.base, 4), 0)
            self.assert_fatal("its filter does not allow", sentry.call, *attempt(fd, sentry.base), memory=address)

    def test_a_request_that_no_sentry_makes_ends_the_sandbox(self):
        requests = [{"kind": CONNECT, "number": 1, "peer": OTHER, "port": 7}, {"kind": LISTEN, "number": 1},
                    {"kind": SEND, "number": 1, "peer": OTHER, "port": 7}, {"kind": 77, "number": 2},
                    {"kind": CONNECT, "number": 2, "peer": SERVER, "port": 7, "protocol": UDP},
                    {"kind": BIND, "number": 2, "protocol": socket.IPPROTO_SCTP},
                    {"kind": BIND, "number": 2, "family": socket.AF_NETLINK, "protocol": 0},
                    {"kind": UNIX_CONNECT, "number": 2, "payload": b"/../x"},
                    {"kind": CONFIGURE, "number": 1, "payload": struct.pack("<3i", TCP, TCP_FASTOPEN_CONNECT, 1)}]
        for request in requests:
            sentry = self.start()
            sentry.connect(1, SERVER, 7)
            self.assert_fatal("the network Gofer exited", sentry.ask, **request)

    def test_a_kept_copy_is_dead_after_a_close_or_a_new_policy(self):
        sentry = self.start()
        closed, revoked = sentry.connect(1, SERVER, 7), sentry.connect(2, SERVER, 7)
        self.assertEqual(sentry.ask(BIND, 3, protocol=UDP), 0)
        self.assertEqual(sentry.ask(SEND, 3, SERVER, 7), 0)
        self.assertEqual(sentry.ask(CLOSE, 1), 0)
        self.assertLess(sentry.write(closed, b"x"), 0)
        self.assertEqual(sentry.write(revoked, b"x"), 1)
        self.policy.write_text(json.dumps({"egress": {"allow": []}}))
        self.succeed("policy", "set", ID, self.policy)
        self.assertEqual([sentry.write(revoked, b"x") for _ in range(2)], [-errno.ECONNRESET, -errno.EPIPE])
        self.assertEqual(sentry.ask(SEND, 3, SERVER, 7), errno.EACCES)

    def test_a_peer_cannot_revive_a_conversation_that_a_new_policy_ended(self):
        sentry = self.start()
        ended, newcomer = [self.outside.bound(host, 4000, socket.SOCK_DGRAM) for host in (SERVER, OTHER)]
        self.assertEqual((sentry.ask(BIND, 1, protocol=UDP), sentry.ask(SEND, 1, SERVER, 4000)), (0, 0))
        guest = ended.recvfrom(9)[1]
        self.policy.write_text(json.dumps({"egress": {"allow": []}}))
        self.succeed("policy", "set", ID, self.policy)
        ended.sendto(b"again", guest)
        newcomer.sendto(b"hello", guest)
        self.assertEqual(sentry.hear().payload, b"hello")
        self.assertEqual([sentry.ask(SEND, 1, host, 4000) for host in (SERVER, OTHER)], [errno.EACCES, 0])
        self.policy.write_text(json.dumps({"egress": {"allow": [SERVER]}}))
        self.succeed("policy", "set", ID, self.policy)
        self.assertEqual(sentry.ask(SEND, 1, SERVER, 4000), 0)

    def test_only_a_listed_host_socket_is_reached(self):
        folder = self.bundle.path / "sockets"
        folder.mkdir()
        listed, secret = [self.enterContext(socket.create_server(str(folder / name), family=socket.AF_UNIX))
                          for name in ("listed", "secret")]
        self.config["mounts"].append(bind(folder, str(folder)))
        self.bundle.save()
        self.policy.write_text(json.dumps({"host_sockets": [str(folder / "listed")]}))
        sentry = self.start()

        def connect(number, name):
            return sentry.ask(UNIX_CONNECT, number, payload=name, export=len(self.config["mounts"]))
        self.assertEqual(connect(1, b"/listed"), 0)
        sentry.write(sentry.next_notice().fd, b"hi")
        self.assertEqual(self.enterContext(listed.accept()[0]).recv(9), b"hi")
        self.assertEqual(connect(2, b"/secret"), errno.ECONNREFUSED)
        (folder / "listed").unlink()
        (folder / "listed").symlink_to("secret")
        self.assertEqual(connect(2, b"/listed"), errno.ELOOP)
        (folder / "secret").rename(folder / "listed")
        self.assertEqual((connect(2, b"/listed"), sentry.notices), (errno.ECONNREFUSED, []))
        self.assertEqual(self.enterContext(secret.accept()[0]).recv(9), b"")

    def test_no_socket_is_bound_where_another_mount_covers_a_writable_one(self):
        folder = self.bundle.path / "work"
        (folder / "kept").mkdir(parents=True)
        self.config["mounts"] += [bind(folder, "/work"), bind(folder / "kept", "/work/kept", "ro")]
        self.bundle.save()
        sentry = self.start()
        errors = [sentry.ask(UNIX_BIND, number, payload=name, export=len(self.config["mounts"]) - 1)
                  for number, name in enumerate((b"/kept/socket", b"/kept.socket"), 1)]
        self.assertEqual((errors, os.listdir(folder / "kept")), ([errno.EROFS, 0], []))

    def test_no_more_sockets_are_bound_than_the_quota_pays_for(self):
        folder = self.bundle.path / "sockets"
        folder.mkdir()
        self.config["mounts"].append(bind(folder, "/sockets"))
        self.bundle.save()
        self.policy.write_text(json.dumps({"limits": {"disk_write_bytes": 2 * 4096}}))
        sentry = self.start()
        errors = [sentry.ask(UNIX_BIND, number, payload=b"/%d" % number, export=len(self.config["mounts"]))
                  for number in (1, 2, 3)]
        self.assertEqual((errors, sorted(os.listdir(folder))), ([0, 0, errno.EDQUOT], ["1", "2"]))
