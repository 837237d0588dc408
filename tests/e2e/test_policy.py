"""Policies: how they are read, and what they let a guest reach among the test's own servers."""
import contextlib
import http.server
import json
import os
import socket
import subprocess
from pathlib import Path

from bundle import bind
from e2e.case import ID, SandboxTest, descendants_of, process_status
from e2e.network import GUEST, OTHER, SERVER, SERVER_SIX, NetworkTest, echo, serve_names, server_context, use_resolver

SECRET = "sk-7d1f0c55e2b94a36"

HELPERS = r"""
    import _ssl
    def secure(name, host=None, roots=None):
        context = _ssl._SSLContext(_ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = bool(name)
        context.load_verify_locations(roots or os.environ.get("SSL_CERT_FILE", "/roots"))
        plain = create_connection((host or name, 443))
        made = context._wrap_socket(plain, False, name)
        made.do_handshake()
        return lambda data: (plain, made.write(data)), made.read
    def clear(host, port=80):
        made = create_connection((host, port))
        return made.sendall, made.recv
    def ask(stream, host, path="/", more=""):
        stream[0](f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n".encode())
        reply = b""
        while not reply.endswith((b"end", b"\r\n0\r\n\r\n")) and b"runsc-c" not in reply:
            reply += stream[1](65536) or 1 / 0
        return reply.decode()
    def status(*arguments):
        return int(ask(*arguments).split()[1])
    def fails(call, *arguments):
        try: call(*arguments)
        except OSError: return True
"""


def save(bundle, value, name="policy.json"):
    path = bundle.path / name
    path.write_bytes(value if isinstance(value, bytes) else json.dumps(value).encode())
    return path


class Reading(SandboxTest):
    def test_mistakes_are_named(self):
        credential = {"host": "a.example", "header": "X-Key", "from_file": "/nowhere/token"}
        for policy, *words in [
                (b"", "is empty"), (b'{"egress": {\n"allow": [,]}}', "line 2"),
                (b'{"egress": {}, "egress": {}}', "egress appears twice"), ({"egress": None}, "is null"),
                ({"egress": {"alow": []}}, "egress.alow", 'did you mean "allow"'),
                ({"egress": {"allow": "a.example"}}, "must be an array"),
                ({"egress": {"allow": ["https://a.example"]}}, "egress.allow[0]", "URL"),
                ({"egress": {"deny": ["a*.example"]}}, "*.NAME"), ({"egress": {"allow": [""]}}, "allow[0]"),
                ({"egress": {"allow": ["192.0.2.1/24"]}}, "past the prefix"),
                ({"egress": {"allow": ["a.example:0"]}}, "port"), ({"ingress": {"ports": [0]}}, "ports[0]"),
                ({"egress": {"credentials": [credential]}}, "/nowhere/token")]:
            self.refuse(["policy", "check", save(self.bundle, policy)], *words)

    def test_a_bad_policy_stops_the_start(self):
        self.set_script("echo ran")
        self.refuse(["--policy", save(self.bundle, {"egres": {}}), "run", ID], 'did you mean "egress"')
        self.refuse(["--policy", "missing.json", "run", ID], "cannot read missing.json")
        for annotations, words in [({"runsc-c.policy": "/etc/passwd"}, "offers"), ({"runsc-c.polcy": "a"}, "mean"),
                                   ({"runsc-c.policy.narrow": '{"egress": {"credentials": []}}'}, "host")]:
            self.config["annotations"] = annotations
            self.bundle.save()
            self.refuse(["run", ID], words)
        self.assert_nothing_left()

    def test_check_explains(self):
        path = save(self.bundle, '\ufeff{"egress":\r\n{"allow": ["*.Bücher.example.:443"]}}\r\n'.encode())
        self.assertEqual(self.succeed("policy", "check", path), "The policy is valid.\n")
        self.assertEqual(self.succeed("policy", "check", path, "a.xn--bcher-kva.example:443"),
                         "a.xn--bcher-kva.example:443 is allowed (egress.allow *.xn--bcher-kva.example.:443)\n")
        done = self.runsc("policy", "check", path, "b.example:443")
        self.assertEqual((done.returncode, done.stdout), (2, "b.example:443 is denied: no rule allows it\n"))

    def test_a_credential_allows_its_host(self):
        path = save(self.bundle, {"egress": {"allow": ["packages.example"], "credentials": [
            {"host": "api.example", "header": "X-Key", "from_file": str(save(self.bundle, b"key", "token"))}]}})
        self.assertEqual(self.succeed("policy", "check", path), "The policy is valid.\n")
        self.assertEqual(self.succeed("policy", "check", path, "api.example:443"),
                         "api.example:443 is allowed (egress.credentials api.example); its TLS is intercepted\n")
        self.assertEqual(self.runsc("policy", "check", path, "api.example:80").returncode, 2)

    def test_a_policy_can_come_before_the_network_is_used(self):
        command = self.create("nc 192.0.2.1 80")
        self.assertRaises(ValueError, self.host_process, "keeper")
        self.succeed("policy", "set", ID, save(self.bundle, {"egress": {}}))
        self.succeed("start", ID)
        self.assertIn(b"Permission denied", command.stderr.read())
        self.succeed("delete", "--force", ID)
        self.assert_nothing_left()

    def test_files_that_the_guest_could_write_are_refused(self):
        for name, *options in ["open"], ["sealed", "ro"]:
            (self.bundle.path / name).mkdir()
            self.config["mounts"].append(bind(self.bundle.path / name, "/" + name, *options))
        (self.bundle.path / "alias").symlink_to("open")
        self.set_script("echo ready; read line")

        def uses(folder):
            path = save(self.bundle, {}, f"{folder}/empty.json")
            return [("--policy", path), ("--policy", f"{folder}/empty.json"), ("--config", path),
                    ("--config", save(self.bundle, {"policies": {"build": str(path)}}, "host.json")),
                    ("--audit-log", f"{folder}/audit.log")]
        for folder in self.bundle.rootfs, "open", "alias":
            for options in uses(folder):
                self.refuse([*options, "run", ID], "within the guest's reach")
            self.assertFalse((self.bundle.path / folder / "audit.log").exists())
        for options in uses("sealed"):
            self.succeed(*options, "run", ID, input="\n")
        command = self.spawn("--policy", "sealed/empty.json", "run", ID)
        self.read_until(command.stdout.fileno(), "ready\n")
        self.wait_for_status("running")
        self.refuse(["policy", "set", ID, "open/empty.json"], "within the guest's reach")
        self.succeed("policy", "set", ID, "sealed/empty.json")
        command.communicate(b"\n")
        self.assert_nothing_left()


class Handler(http.server.BaseHTTPRequestHandler):
    """Echoes Authorization, in two chunks."""
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.append((self.headers["Host"], self.headers.get_all("Authorization")))
        if self.path == "/socket" and self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nend")
            return echo(self.connection)
        if self.path.startswith("/to/"):
            moved = f"HTTP/1.1 302 Found\r\nLocation: {self.path[4:]}\r\nContent-Length: 0\r\n\r\n"
            return self.wfile.write(moved.encode())
        body = f"you sent {self.headers['Authorization']}".encode()
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:-4], body[-4:], b""))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)

    def do_POST(self):
        """Sends each chunk back as it comes."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while size := int(self.rfile.readline(), 16):
            self.wfile.write(b"%x\r\n" % size + self.rfile.read(size + 2))
        self.wfile.write(b"0\r\n" + self.rfile.readline())

    def log_message(self, *_):
        pass


class Enforcing(NetworkTest):
    def setUp(self):
        super().setUp()
        self.names = dict.fromkeys(["a.example", "b.example", "api.example", "forged.example"], SERVER)
        self.queries = serve_names(self.outside, self.names)
        use_resolver(self.bundle)
        context, self.roots = server_context(self.bundle.rootfs, ["a.example", "b.example", "api.example"])
        self.requests = []

        def serve_tls(connection):
            with context.wrap_socket(connection, server_side=True) as secured:
                Handler(secured, ("", 0), self.requests)
        for port in 80, 8080:
            self.outside.serve(SERVER, port, lambda connection: Handler(connection, ("", 0), self.requests))
        self.outside.serve(SERVER, 443, serve_tls)
        self.outside.serve(SERVER, 5432, echo)
        self.strays = self.outside.serve(OTHER, 80, echo)
        self.log = self.bundle.path / "audit.log"
        self.token = save(self.bundle, SECRET.encode() + b"\r\n", "token")

    def options(self, **egress):
        return "--policy", save(self.bundle, {"egress": egress}), "--audit-log", self.log, "--ca-bundle", self.roots

    def with_credentials(self):
        hosts = ["api.example", "forged.example"]
        return self.options(allow=["a.example", "api.example:80"], credentials=[
            {"host": host, "header": "Authorization", "prefix": "Bearer ", "from_file": str(self.token)}
            for host in hosts])

    def logged(self, **wanted):
        lines = map(json.loads, self.log.read_text().splitlines())
        return [line for line in lines if wanted.items() <= line.items()]

    def proceed(self, command):
        """Gives the guest a line, and waits until it is ready again."""
        command.stdin.write(b"\n")
        command.stdin.flush()
        self.read_until(command.stdout.fileno(), "ready\n")

    def test_an_empty_list_allows_nothing(self):
        source = "\n    print(error_of(create_connection, (SERVER, 80)))"
        self.assertEqual(self.python(source, *self.options(allow=[])), "EACCES\n")
        self.assertEqual(self.python(source, "--policy", save(self.bundle, {})), "None\n")
        self.assertEqual(self.python(source, *self.options(allow=[SERVER + ":80"])), "None\n")
        self.assert_nothing_left()

    def test_only_allowed_names_are_looked_up(self):
        self.python(r"""
    def lookup(kind, *labels):
        query = b"id\1\0\0\1" + bytes(6) + b"".join(bytes([len(each)]) + each for each in labels) + b"\0\0\1\0\1"
        with socket(AF_INET, kind) as made:
            made.connect((OTHER, 53))
            framing = len(query).to_bytes(2, "big") if kind == SOCK_STREAM else b""
            made.send(framing + query)
            reply = made.recv(512)[len(framing):]
        return reply[3] & 15, reply[7]
    for kind in SOCK_DGRAM, SOCK_STREAM:
        assert lookup(kind, b"A", b"example") == (0, 1)
        for labels in [b"b"], [b"x", b"a"], [b"b\0", b"x"], [b"\xff", b"x"], [b"b.x"], [b"x"], [b"y" * 63] * 4:
            assert lookup(kind, *labels, b"example")[0] != 0, labels
""", *self.options(allow=["a.example", "*.x.example"]))
        self.assertEqual([query[12:23] for query in self.queries], [b"\1a\7example\0"] * 2)
        self.assertTrue(self.logged(event="lookup", name="b.example", allowed=False, container=ID))

    def test_names_are_checked(self):
        self.names["inner.example"] = "127.0.0.1"
        self.python(HELPERS + r"""
    assert error_of(create_connection, (SERVER, 80)) == "EACCES"
    assert fails(gethostbyname, "inner.example")
    stream = clear("a.example")
    assert [status(stream, host) for host in ("a.example", "A.example.:80", "b.example")] == [200, 200, 403]
    assert status(clear("a.example"), SERVER) == 403
    assert status(clear("a.example"), "a.example", "http://b.example/") == 403
    assert status(clear("a.example"), "a.example", "/", "Host: b.example\r\n") == 403
    for field in "Host : b.example", "Transfer-Encoding:\r\nContent-Length: 0":
        assert status(clear("a.example"), "a.example", "/", field + "\r\n") == 403
    for version in b"\3\1", b"\1\1":
        send, receive = clear("a.example", 5432)
        send(b"\x15" + version + b"\0\2\1\x5a\x17\3\1\0\1x")
        assert (alert := receive(100))[0] == 21 and alert[5] == 2, alert
    assert error_of(create_connection, (OTHER, 80)) == "EACCES"
    assert status(secure("a.example"), "a.example") == 200
    assert fails(secure, "b.example", "a.example") and fails(secure, None, "a.example")
    send, receive = clear("a.example", 5432)
    for message in b"ping", b"\0binary":
        send(message)
        assert receive(100) == message
    for _ in range(64):
        send(block := os.urandom(50000))
        assert receive(50000, MSG_WAITALL) == block
""", *self.options(allow=["a.example", "inner.example"]))
        self.assertEqual([host for host, _ in self.requests], ["a.example", "A.example.:80", "a.example"])
        self.assertEqual(self.strays, [])
        self.assertTrue(self.logged(event="close", port=5432, bytes_sent=3200011, rule="egress.allow a.example"))
        self.assertEqual(len(self.logged(event="connect", name="b.example", allowed=False, process="python3")), 2)

    def test_a_denied_name_is_refused_at_an_allowed_address(self):
        self.python(HELPERS + r"""
    assert status(clear(SERVER), SERVER) == status(secure("a.example", SERVER), "a.example") == 200
    assert status(clear(SERVER), "b.example") == 403 and fails(secure, "b.example", SERVER)
    def echoes(message):
        send, receive = clear(OTHER)
        send(message)
        return receive(100) == message
    assert all(map(echoes, [b"\0binary", b"\x17x", b"PRI * HTTP/2.0\r\n", b"CONNECT a.example:443 HTTP/1.1\r\n"]))
    assert not echoes(b"CONNECT b.example:443 HTTP/1.1\r\n")
    clear(SERVER, 5432)
    assert error_of(clear, "api.example", 5432) == "EACCES"
""", *self.options(allow=["192.0.2.0/24", "*"], deny=["b.example", "api.example:5432"]))
        self.assertEqual([host for host, _ in self.requests], [SERVER, "a.example"])

    def test_a_hello_in_pieces_is_read_and_an_encrypted_one_refused(self):
        self.python(r"""
    def sized(width, data): return len(data).to_bytes(width, "big") + data
    def greet(name, more=b""):
        extensions = b"\0\0" + sized(2, sized(2, b"\0" + sized(2, name))) + more
        extensions += b"\0\x0d\0\4\0\2\4\3\0\x0a\0\4\0\2\0\x17"
        hello = b"\1" + sized(3, b"\3\3" + bytes(33) + b"\0\2\xc0\x2b\1\0" + sized(2, extensions))
        made = create_connection(("a.example", 443))
        for start in range(0, len(hello), 9):
            made.send(b"\x16\3\1" + sized(2, hello[start:start + 9]))
        return made.recv(1)
    assert greet(b"a.example") == b"\x16"
    assert greet(b"b.example") == greet(b"a.example\0") == greet(b"a.example", b"\xfe\x0d\0\1\0") == b"\x15"
""", *self.options(allow=["a.example"]))

    def test_credentials(self):
        command = self.python_in_background(HELPERS + r"""
    stream = secure("api.example")
    reply = ask(stream, "api.example", "/", "authorization: theirs\r\n")
    assert reply.count("*") == 19, reply
    assert status(clear("api.example"), "api.example", "/", "Authorization: theirs\r\n") == 200
    assert status(secure("a.example", roots="/roots"), "api.example") == 200
    assert fails(secure, "forged.example")
    print("ready")
    input()
    assert status(stream, "api.example") == 200 and status(stream, "a.example") == 403
    stream = secure("api.example")
    assert status(stream, "api.example", "/socket", "Connection: Upgrade\r\nUpgrade: websocket\r\n") == 101
    stream[0](b"\x81frame")
    assert stream[1](100) == b"\x81frame"
""", *self.with_credentials())
        self.assertEqual([value for _, value in self.requests], [["Bearer " + SECRET], None, None])
        sentry = self.host_process("sentry")
        if b"__asan_init" not in self.runtime.read_bytes():
            self.assertTrue(self.memory_holds(descendants_of(self.host_process("keeper"))[0], SECRET))
            for pid in sentry, *descendants_of(sentry):
                self.assertFalse(self.memory_holds(pid, SECRET), process_status(pid)["Name"])
        (proxy,) = descendants_of(self.host_process("keeper"))
        self.assertEqual((process_status(proxy)["Seccomp"], int(process_status(proxy)["CapPrm"], 16)), ("2", 0))
        self.assertEqual({*process_status(proxy)["Uid"].split(), *process_status(proxy)["Gid"].split()}, {"65534"})
        self.assertEqual(list(Path(f"/proc/{proxy}/root").iterdir()), [])
        self.assertEqual(self.succeed("exec", ID, "/usr/bin/curl", "-sS", "https://api.example/"),
                         "you sent Bearer " + "*" * len(SECRET))
        save(self.bundle, b"renewed", "next").rename(self.token)
        self.expect_success(command)
        self.assertEqual(self.requests[-1][1], ["Bearer renewed"])
        self.assertEqual(len(self.logged(event="inject", header="Authorization")), 4)
        self.assertNotIn(SECRET, self.log.read_text())
        self.assert_nothing_left()

    def start_remembering(self):
        """A guest that holds the certificates, an address and a placeholder. Gives the global options."""
        command = self.bundle.command
        self.bundle.command = lambda *words: ["env", f"XDG_STATE_HOME={self.bundle.path}/kept", *command(*words)]
        self.records = self.bundle.path / "kept/runsc-c/authorities"
        self.process["env"].append("API_KEY=placeholder")
        options = self.with_credentials()
        self.python_in_background(HELPERS + r"""
    open("/tmp/known", "w").write(open(os.environ["SSL_CERT_FILE"]).read())
    address, header = gethostbyname("api.example"), f"Authorization: Bearer {os.environ['API_KEY']}\r\n"
    print("ready")
    input()
    print(not fails(secure, "api.example", address), status(secure("api.example"), "api.example", "/", header),
          not fails(secure, "api.example", None, "/tmp/known"))
""", *options)
        self.wait_for_status("running")
        return options

    def test_a_clone_keeps_its_authority_and_names_and_its_image_has_no_secret(self):
        options = self.start_remembering()
        self.succeed("checkpoint", ID)
        (record,) = self.records.iterdir()
        self.assertEqual(record.stat().st_mode & 0o777, 0o600)
        saved = record.read_bytes()
        for part in (self.bundle.path / "checkpoint").iterdir():
            for secret in SECRET.encode(), saved[16:48]:
                self.assertFalse(secret in part.read_bytes(), part)
        self.assertEqual(self.succeed(*options, "restore", "clone", input="\n"), "True 200 True\n")
        self.assertEqual([value for _, value in self.requests], [["Bearer " + SECRET]])
        self.assertEqual(self.succeed(*options, "--resolvers", f"{SERVER},{OTHER}", "restore", "other", input="\n"),
                         "False 200 True\n")
        name = b"\x0bapi.example"
        record.write_bytes(saved[:saved.index(name) - 8] + (10**9).to_bytes(8, "little") + name)
        self.assertEqual(self.succeed(*options, "restore", "expired", input="\n"), "False 200 True\n")

    def test_no_key_is_kept_or_taken_where_the_guest_could_read_it(self):
        kept = self.bundle.path / "kept"
        kept.mkdir()
        options = self.start_remembering()
        self.succeed("checkpoint", ID)
        self.config["mounts"].append(bind(kept, "/kept", "ro"))
        self.bundle.save()
        self.refuse([*options, "restore", "clone"], str(self.records), "within the guest's reach")
        before = list(self.records.iterdir())
        self.start_remembering()
        self.refuse(["checkpoint", ID], str(self.records), "within the guest's reach")
        self.assertEqual((self.state()["status"], list(self.records.iterdir())), ("running", before))

    def test_a_key_fits_only_its_image_and_keys_do_not_pile_up(self):
        options = self.start_remembering()
        self.succeed("checkpoint", "--leave-running", "--image-path", "first", ID)
        (first,) = self.records.iterdir()
        for _ in range(2):
            self.succeed("checkpoint", "--leave-running", ID)
        (second,) = set(self.records.iterdir()) - {first}
        first.replace(second)
        done = self.runsc(*options, "restore", "elsewhere", input="\n")
        self.assertEqual(done.stdout, "False 200 False\n")
        self.assertIn("this host lacks the image's key", done.stderr)
        for number in range(1024):
            (self.records / str(number)).touch()
            os.utime(self.records / str(number), (number, number))
        self.succeed("checkpoint", ID)
        left = {record.name for record in self.records.iterdir()}
        self.assertEqual((len(left), left & {"0", "1", "2", second.name}), (1024, {"2", second.name}))

    def test_bodies_stream_and_requests_are_checked_however_they_arrive(self):
        self.python(HELPERS + r"""
    import time
    stream = send, receive = secure("api.example")
    send(b"POST / HTTP/1.1\r\nHost: api.example\r\nTransfer-Encoding: chunked\r\n\r\n")
    for _ in range(100):
        send(b"2710\r\n" + b"@" * 10000 + b"\r\n")
        count = 0
        while count < 10000:
            count += (receive(65536) or 1 / 0).count(b"@")
    send(b"0\r\n\r\n")
    assert receive(100).endswith(b"0\r\n\r\n")
    def exchange(*parts, port=80):
        send, receive = clear("a.example", port)
        for part in parts:
            send(part)
            time.sleep(0.02)
        return b"".join(iter(lambda: receive(65536), b""))
    good, bad = (b"GET / HTTP/1.1\r\nHost: %s.example\r\n\r\n" % name for name in (b"a", b"b"))
    upgrade = good[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    for parts in [good + bad], [good[:2], good[2:7], good[7:], bad], [upgrade + bad]:
        reply = exchange(*parts, port=8080)
        assert reply.startswith(b"HTTP/1.1 200") and b"403 Forbidden" in reply, reply
    for parts in [b"\r\n" + bad], [bad[:5], bad[5:]], [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]:
        assert exchange(*parts).startswith(b"HTTP/1.1 403")
""", *self.with_credentials())
        self.assertEqual([host for host, _ in self.requests], ["a.example"] * 3)

    def test_the_guest_cannot_choose_the_resolver(self):
        self.config["root"]["readonly"] = False
        asked = serve_names(self.outside, {"a.example": OTHER}, OTHER)
        self.assertEqual(self.python("""
    with open("/etc/resolv.conf", "w") as file: file.write(f"nameserver {OTHER}\\n")
    print(gethostbyname("a.example"))
""", *self.options(allow=["a.example"])), SERVER + "\n")
        look_up, options = "\n    print(gethostbyname('a.example'))", self.options(allow=["a.example"])
        self.python('''
    for name in "trusted.runsc-c.resolvers", "user.runsc-c.resolvers":
        assert error_of(os.removexattr, "/", name) and error_of(os.setxattr, "/", name, b"")
    os.rename("/etc/resolv.conf", "/etc/other")
    os.symlink("other", "/etc/resolv.conf")
    with open("/etc/other", "a") as file: file.write("nameserver 192.0.2.4\\n")
''')
        self.assertEqual([self.python(look_up, *options) for _ in range(2)], [SERVER + "\n"] * 2)
        (self.bundle.rootfs / "etc/other").write_text(f"nameserver {OTHER}\n")
        self.assertEqual(self.python(look_up, "--resolvers", SERVER, *options), SERVER + "\n")
        self.assertEqual(asked, [])
        self.assertEqual(self.python(look_up, *options), OTHER + "\n")

    def test_a_resolver_that_changes_its_answer(self):
        self.names["b.example"] = OTHER
        private = self.inside.serve("127.0.0.1", 80, echo)
        command = self.python_in_background(HELPERS + r"""
    assert status(clear("a.example"), "a.example") == 200
    print("ready")
    input()
    assert fails(gethostbyname, "a.example")
    assert error_of(create_connection, ("127.0.0.1", 80)) == "ECONNREFUSED"
    assert status(clear(SERVER), "a.example") == 200
    assert gethostbyname("b.example") == OTHER and status(clear(OTHER), "a.example") == 403
""", *self.options(allow=["a.example", "b.example"]))
        self.names["a.example"] = "127.0.0.1"
        self.expect_success(command)
        self.assertEqual(private, [])
        self.assertIn("private", self.logged(event="lookup", name="a.example", allowed=False)[0]["reason"])

    def test_an_edited_hosts_file_earns_nothing(self):
        self.config["root"]["readonly"] = False
        (self.bundle.rootfs / "etc/nsswitch.conf").write_text("hosts: files dns\n")
        self.python(HELPERS + r"""
    assert status(clear("a.example"), "a.example") == 200
    with open("/etc/hosts", "w") as file: file.write(f"{OTHER} a.example\n{SERVER} b.example\n")
    assert gethostbyname("a.example") == OTHER and error_of(clear, "a.example") == "EACCES"
    assert status(clear("b.example"), "b.example") == 403
""", *self.options(allow=["a.example"]))
        self.assertEqual((self.strays, len(self.requests)), ([], 1))

    def test_a_secret_follows_no_redirect_and_is_in_no_log(self):
        debug = self.bundle.path / "debug.log"
        targets = ["https://api.example/", "https://a.example/", "http://api.example/"]
        output = self.output_of("/usr/bin/curl -sS --location-trusted " +
                                " ".join(f"https://api.example/to/{target}" for target in targets),
                                "--debug-log", debug, "--strace", *self.with_credentials())
        self.assertEqual(output, "you sent Bearer " + "*" * len(SECRET) + "you sent None" * 2)
        injected = "api.example", ["Bearer " + SECRET]
        self.assertEqual(self.requests, [injected] * 3 + [("a.example", None), injected, ("api.example", None)])
        self.assertIn(b"connect(", debug.read_bytes())
        self.assertNotIn(SECRET.encode(), debug.read_bytes() + self.log.read_bytes())

    def test_name_rules_hold_over_ipv6(self):
        self.names.update({"six.example": SERVER_SIX, "inner.example": "::1", "mapped.example": "::ffff:127.0.0.1"})
        self.outside.serve(SERVER_SIX, 80, lambda connection: Handler(connection, ("", 0), self.requests))
        self.python(HELPERS + r"""
    assert error_of(clear, SERVER_SIX) == "EACCES"
    stream = clear("six.example")
    assert [status(stream, host) for host in ("six.example", "b.example")] == [200, 403]
    assert error_of(clear, SERVER_SIX, 81) == error_of(clear, "::ffff:" + SERVER) == "EACCES"
    assert fails(getaddrinfo, "inner.example", 80) and fails(getaddrinfo, "mapped.example", 80)
""", *self.options(allow=["six.example:80", "inner.example", "mapped.example"]))
        self.assertEqual(self.requests, [("six.example", None)])
        self.assertTrue(self.logged(event="connect", address=SERVER_SIX, name="six.example", allowed=True))

    def test_a_socket_that_was_allowed_is_checked_for_each_new_peer(self):
        self.outside.serve_datagrams(SERVER, 5432)
        datagrams = self.outside.serve_datagrams(OTHER, 80)
        self.python(r"""
    import ctypes
    for kind in SOCK_STREAM, SOCK_DGRAM:
        made = socket(AF_INET, kind)
        for _ in range(2):
            made.connect((SERVER, 5432))
            assert made.send(b"x") and made.recv(1) == b"x"
            assert kind == SOCK_STREAM or error_of(made.sendto, b"x", (OTHER, 80)) == "EACCES"
            assert ctypes.CDLL(None).connect(made.fileno(), bytes(16), 16) == 0  # AF_UNSPEC
            assert error_of(made.getpeername) == "ENOTCONN"
            assert error_of(lambda: (made.connect((OTHER, 80)), made.send(b"x"))) == "EACCES"
    assert error_of(socket().sendto, b"x", MSG_FASTOPEN, (OTHER, 80)) == "EACCES"
    made = socket()
    assert made.sendto(b"x", MSG_FASTOPEN, (SERVER, 5432)) and made.recv(1) == b"x"
""", *self.options(allow=[SERVER]))
        self.assertEqual((self.strays, datagrams), ([], []))

    def test_pings_and_a_resolver_on_loopback_are_egress(self):
        self.config["linux"]["sysctl"] = {"net.ipv4.ping_group_range": "0 0"}
        asked = self.inside.serve_datagrams("127.0.0.11", 53)
        self.python(r"""
    made, request = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP), b"\x08" + bytes(7)
    assert made.sendto(request, (gethostbyname("a.example"), 0)) and made.recv(99)[0] == 0
    assert error_of(made.sendto, request, (OTHER, 0)) == "EACCES"
    made = socket(AF_INET, SOCK_DGRAM)
    for label, code in (b"a", 0), (b"b", 3):
        made.sendto(b"id\1\0\0\1" + bytes(6) + b"\1" + label + b"\7example\0\0\1\0\1", ("127.0.0.11", 53))
        assert made.recv(512)[3] & 15 == code
""", *self.options(allow=["a.example"]))
        self.assertEqual(asked, [])

    def test_a_mesh_sees_the_owner_and_the_original_destination(self):
        original_destination = 80  # SO_ORIGINAL_DST
        self.inside.serve("127.0.0.1", 15001, lambda connection: connection.sendall(
            connection.getsockopt(socket.SOL_IP, original_destination, 16)[2:8]))
        rule = "iptables -w -t nat -A OUTPUT -p tcp -m owner --uid-owner 1000 -j REDIRECT --to-ports 15001"
        self.inside.call(lambda: subprocess.run(rule.split(), check=True))
        source = """
    made = create_connection(("a.example", 5432))
    reply = made.recv(6) if os.getuid() == 1000 else made.send(b"\\0") and made.recv(6)
    print(reply == (5432).to_bytes(2, "big") + inet_aton(SERVER))
"""
        for options in [], self.options(allow=["a.example"]):
            for user in 1000, 1337:
                self.process["user"] = {"uid": user, "gid": user}
                self.assertEqual(self.python(source, *options), f"{user == 1000}\n")

    def test_ingress_covers_a_listener_that_was_never_bound(self):
        command = self.python_in_background(r"""
    listed, unbound = create_server(("", 8080)), socket()
    unbound.listen()
    print("ready")
    print(unbound.getsockname()[1])
    listed.accept()[0].send(b"x")
    input()
    assert not select.select([unbound], [], [], 0)[0]
""", "--policy", save(self.bundle, {"ingress": {"ports": [8080]}}))
        port = int(self.read_until(command.stdout.fileno(), "\n"))
        self.assertRaises(ConnectionResetError, lambda: self.outside.connect(GUEST, port).recv(1))
        self.assertEqual(self.outside.connect(GUEST, 8080).recv(1), b"x")
        self.expect_success(command)

    def test_a_secret_in_the_guests_reach_is_refused(self):
        self.token = self.token.rename(self.bundle.rootfs / "token")
        self.set_script("echo ran")
        self.refuse([*self.with_credentials(), "run", ID], "within the guest's reach")
        self.assert_nothing_left()

    def memory_holds(self, pid, text):
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                with contextlib.suppress(OSError):
                    if line.split()[1].startswith("rw") and end - start < 1 << 26:
                        memory.seek(start)
                        if text.encode() in memory.read(end - start):
                            return True
        return False

    def test_set_closes_what_is_no_longer_allowed(self):
        command = self.python_in_background(HELPERS + r"""
    direct = clear(SERVER, 5432)
    print("ready")
    input()
    assert fails(direct[1], 1) or not direct[1](1)
    kept, lost = clear("a.example"), clear("b.example")
    assert status(kept, "a.example") == status(lost, "b.example") == 200
    print("ready")
    input()
    assert fails(lost[1], 1) or not lost[1](1)
    assert status(kept, "a.example") == 200 and fails(gethostbyname, "b.example")
""")
        self.wait_for_status("running")
        self.succeed("policy", "set", ID, self.options(allow=["a.example", "b.example"])[1])
        self.proceed(command)
        self.succeed("policy", "set", ID, self.options(allow=["a.example"])[1])
        self.expect_success(command)

    def test_a_sandbox_that_had_no_policy_can_intercept(self):
        self.config["root"]["readonly"] = False
        (self.bundle.rootfs / "etc/ssl/certs").mkdir(parents=True)
        (self.bundle.rootfs / "etc/ssl/certs/ca-certificates.crt").write_text("none\n")
        command = self.python_in_background(HELPERS + r"""
    with open("/etc/resolv.conf", "w") as file: file.write(f"nameserver {OTHER}\n")
    print("ready")
    input()
    assert status(secure("api.example", roots="/etc/ssl/certs/ca-certificates.crt"), "api.example") == 200
""", "--ca-bundle", self.roots)
        self.wait_for_status("running")
        self.succeed("policy", "set", ID, self.options(allow=["a.example"])[1])
        self.succeed("policy", "set", ID, self.with_credentials()[1])
        self.assertEqual(self.succeed("exec", ID, "/usr/bin/curl", "-sS", "https://api.example/"),
                         "you sent Bearer " + "*" * len(SECRET))
        self.expect_success(command)
        self.assertEqual(self.requests, [("api.example", ["Bearer " + SECRET])] * 2)
        self.assertEqual((self.bundle.rootfs / "etc/ssl/certs/ca-certificates.crt").read_text(), "none\n")
        self.assert_nothing_left()

    def test_a_peer_cannot_resume_on_a_port_that_is_bound_anew(self):
        old, client = (self.outside.bound(host, 4000, socket.SOCK_DGRAM) for host in (SERVER, OTHER))
        command = self.python_in_background(r"""
    for step in range(2):
        made = socket(AF_INET, SOCK_DGRAM)
        made.bind(("", 5000))
        if not step:
            made.sendto(b"x", (SERVER, 4000))
            made.close()
        print("ready")
        input()
    assert made.recvfrom(9)[1] == (OTHER, 4000) and made.sendto(b"x", (OTHER, 4000))
    assert error_of(made.sendto, b"x", (SERVER, 4000)) == "EACCES"
""", "--policy", save(self.bundle, {}))
        guest = old.recvfrom(9)[1]
        self.succeed("policy", "set", ID, self.options()[1])
        self.proceed(command)
        old.sendto(b"again", guest)
        client.sendto(b"hello", guest)
        self.expect_success(command)

    def test_annotations_choose_and_narrow(self):
        ceiling = self.options(allow=["a.example", "b.example", "api.example"])[1]
        offered = {"egress": {"allow": ["a.example", "b.example", "forged.example"]}}
        host = save(self.bundle, {"flags": {"policy": str(ceiling)}, "policies": {"build": offered}}, "host.json")
        self.config["annotations"] = {"runsc-c.policy": "build", "runsc-c.policy.narrow": json.dumps(
            {"egress": {"allow": ["*.example"], "deny": ["b.example"]}})}
        self.assertEqual(self.python(HELPERS + f"""
    print([name for name in {list(self.names)} if not fails(gethostbyname, name)])
""", "--config", host), "['a.example']\n")

    def test_the_log_counts_what_it_drops(self):
        self.python("""
    for _ in range(2500):
        with socket() as made: made.connect_ex((OTHER, 80))
""", *self.options())
        dropped = sum(line["count"] for line in self.logged(event="dropped"))
        self.assertEqual(len(self.logged(event="connect", allowed=False)) + dropped, 2500)
