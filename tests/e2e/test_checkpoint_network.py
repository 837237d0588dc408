"""Sockets across a checkpoint: what waits in them, and what becomes of those that lead outside."""
import os
import socket

from bundle import TIMEOUT_SECONDS, bind
from e2e.checkpoints import CheckpointTest
from e2e.network import GUEST, SERVER, Namespace, NetworkTest, echo, set_network

HELPERS = r"""
    import struct, sys
    def made(family, kind=SOCK_STREAM, address=None, backlog=None):
        each = socket(family, kind)
        if address is not None: each.bind(address)
        if backlog is not None: each.listen(backlog)
        return each
    def joined(listener):
        each = socket(listener.family, listener.type)
        each.connect(listener.getsockname())
        return each
    def same(found, wanted):
        assert found == wanted, (found, wanted)
    def pause():
        print("ready")
        input()
    def fail(kind, error, trace):
        sys.__excepthook__(kind, error, trace)
        print("ready\ndone")
    sys.excepthook = fail
"""


class Sockets(CheckpointTest, NetworkTest):
    def start_python(self, source):
        self.set_python(HELPERS + source + '    print("done")\n')
        self.assertEqual(self.start(), "ready\n")

    def expect_done(self):
        self.say("\n")
        self.assertEqual(self.expect("done\n"), "done\n")

    def test_unix_sockets_keep_their_names_queues_and_files(self):
        self.start_python(r"""
    os.chdir("/tmp")
    myself = struct.pack("3i", os.getpid(), 0, 0)
    listeners = [made(AF_UNIX, SOCK_STREAM, "path", 5), made(AF_UNIX, SOCK_SEQPACKET, "\0abstract", 5)]
    clients = [joined(listener) for listener in listeners for _ in range(2)]
    for number, client in enumerate(clients):
        client.send(b"%d" % number)
    clients[0].close()
    receiver = made(AF_UNIX, SOCK_DGRAM, "deleted")
    receiver.setsockopt(SOL_SOCKET, SO_PASSCRED, 1)
    with made(AF_UNIX, SOCK_DGRAM, "\0sender") as sender:
        sender.sendto(b"", "deleted")
        sender.sendto(b"second", "deleted")
    os.unlink("deleted")
    near, far = socketpair()
    carried, other = socketpair()
    reading, writing = os.pipe()
    os.write(writing, b"piped")
    send_fds(other, [b"circle"], [carried.fileno(), reading])
    near.send(b"plain")
    send_fds(near, [b"files"], [carried.fileno()])
    same(far.recv(2), b"pl")
    lost = socketpair()
    send_fds(lost[0], [b"x"], [each.fileno() for each in lost])
    inode = os.fstat(far.fileno()).st_ino
    del carried, lost
    os.close(reading)
    pause()
    accepted = [listener.accept()[0] for listener in listeners for _ in range(2)]
    same([each.recv(9) for each in accepted], [b"0", b"1", b"2", b"3"])
    same((accepted[0].recv(9), accepted[1].getsockname()), (b"", "path"))
    same(accepted[3].getsockopt(SOL_SOCKET, SO_PEERCRED, 12), myself)
    same([joined(listener).getpeername() for listener in listeners], ["path", b"\0abstract"])
    same(receiver.recvfrom(9), (b"", b"\0sender"))
    same(receiver.recvmsg(9, 99)[:2], (b"second", [(SOL_SOCKET, SCM_CREDENTIALS, myself)]))
    data, (fd,), *_ = recv_fds(far, 99, 9)
    same((data, os.readlink(f"/proc/self/fd/{far.fileno()}")), (b"ainfiles", f"socket:[{inode}]"))
    data, (again, reading), *_ = recv_fds(socket(fileno=os.dup(fd)), 99, 9)
    same((data, os.fstat(again).st_ino, os.read(reading, 9)), (b"circle", os.fstat(fd).st_ino, b"piped"))
    other.send(b"later")
    same(os.read(again, 9), b"later")
    pause()
""")
        self.cycle()
        self.cycle()
        self.say("\n")
        self.assertEqual(self.expect("ready\n"), "ready\n")
        self.cycle()
        self.expect_done()

    def test_loopback_goes_on_even_without_a_network(self):
        self.bundle.grant("CAP_NET_RAW", "CAP_SETUID")
        self.start_python(r"""
    listener = made(AF_INET, SOCK_STREAM, ("", 8000), 1)
    def pair():
        client = joined(listener)
        return client, listener.accept()[0]
    (ending, ended), (urging, urged), (reset, resetting) = pair(), pair(), pair()
    ending.sendall(b"x" * 300000)
    ending.shutdown(SHUT_WR)
    urging.send(b"ab!", MSG_OOB)
    urging.send(b"cd")
    urging.setsockopt(SOL_TCP, TCP_KEEPIDLE, 77)
    urging.setsockopt(SOL_SOCKET, SO_RCVTIMEO, struct.pack("2q", 5, 0))
    reset.send(b"unread")
    resetting.close()
    waiting = [joined(listener), joined(listener), made(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)]
    waiting[2].connect_ex(("127.0.0.1", 8000))
    receiver = made(AF_INET6, SOCK_DGRAM, ("::1", 0))
    sender = joined(receiver)
    sender.send(b"whole")
    sender.send(b"cor", MSG_MORE)
    pinging = socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)
    pinging.sendto(b"\x08\0\0\0abcdping", ("127.0.0.1", 0))
    os.setuid(1)
    route = made(AF_NETLINK, SOCK_RAW, (4242, 0))
    route.send(struct.pack("IHHII", 32, 18, 0x301, 99, 0) + bytes(16))
    pause()
    same((len(ended.recv(400000, MSG_WAITALL)), ended.send(b"back"), ending.recv(9)), (300000, 4, b"back"))
    same((urged.recv(1, MSG_OOB), urged.recv(9), urged.recv(9)), (b"!", b"ab", b"cd"))
    same(urging.getsockopt(SOL_TCP, TCP_KEEPIDLE), 77)
    same(urging.getsockopt(SOL_SOCKET, SO_RCVTIMEO, 16), struct.pack("2q", 5, 0))
    same(error_of(reset.recv, 9), "ECONNRESET")
    same(error_of(waiting[2].getpeername), "ENOTCONN")
    same([listener.accept()[1] for _ in waiting], [each.getsockname() for each in waiting])
    same(error_of(made, AF_INET, SOCK_STREAM, ("", 8000)), "EADDRINUSE")
    pair()
    sender.send(b"ked")
    same((receiver.recvfrom(9), receiver.recv(9)), ((b"whole", sender.getsockname()), b"corked"))
    same(pinging.recv(99)[-8:], b"abcdping")
    same((route.getsockname(), struct.unpack_from("IHHII", route.recv(9999))[3:]), ((4242, 0), (99, 4242)))
""")
        self.cycle()
        self.checkpoint()
        self.assertEqual(self.succeed("--network=none", "restore", "--image-path", self.image, "alone", input="\n"),
                         "done\n")
        self.bundle.grant("CAP_SETUID")
        self.refuse_restore("CAP_NET_RAW")

    def start_serving(self):
        self.outside.serve(SERVER, 7, echo)
        self.start_python(r"""
    listener, receiver = made(AF_INET, SOCK_STREAM, (GUEST, 8000), 5), made(AF_INET, SOCK_DGRAM, ("", 9000))
    outbound = create_connection((SERVER, 7))
    watcher = select.epoll()
    watcher.register(outbound, select.EPOLLIN | select.EPOLLET)
    pause()
    data, peer = receiver.recvfrom(9)
    receiver.sendto(data.upper(), peer)
    listener.accept()[0].send(b"hello")
    if input() == "reset":
        same(watcher.poll(), [(outbound.fileno(), select.EPOLLIN | select.EPOLLERR | select.EPOLLHUP)])
        same((error_of(outbound.recv, 9), error_of(outbound.send, b"x")), ("ECONNRESET", "EPIPE"))
        outbound = create_connection((SERVER, 7))
    same((outbound.send(b"echo"), outbound.recv(9)), (4, b"echo"))
""")

    def visit_server(self, word):
        self.say("\n")
        asker = self.outside.unbound(SERVER, socket.SOCK_DGRAM)
        asker.sendto(b"ask", (GUEST, 9000))
        self.assertEqual((asker.recv(9), self.outside.connect(GUEST, 8000).recv(9)), (b"ASK", b"hello"))
        self.say(word)
        self.expect_done()

    def test_listeners_are_bound_again_and_connections_are_reset(self):
        self.start_serving()
        self.checkpoint()
        with self.inside.bound(GUEST, 9000, socket.SOCK_DGRAM):
            self.refuse_restore("UDP socket 0.0.0.0:9000", "in use")
        set_network(self.config, self.enterContext(Namespace()).path)
        self.refuse_restore(f"TCP socket {GUEST}:8000", "assign")
        set_network(self.config, self.inside.path)
        self.restore()
        self.visit_server("reset")

    def test_one_that_is_left_running_keeps_its_connections_and_ports(self):
        self.start_serving()
        self.checkpoint("--leave-running")
        self.refuse_restore("cannot bind", "in use")
        self.visit_server("kept")

    def test_an_interface_file_is_saved_after_the_interfaces_have_changed(self):
        self.start_python("""
    mtu = open("/sys/class/net/lo/mtu")
    pause()
    same(mtu.read(), "65536\\n")
""")
        self.inside.configure("link add spare type veth")
        self.cycle()
        self.expect_done()

    def test_a_low_port_needs_its_capability_again(self):
        self.bundle.grant("CAP_NET_BIND_SERVICE", "CAP_SETUID")
        self.start_python("""
    listener = made(AF_INET, SOCK_STREAM, ("", 80), 5)
    os.setuid(7)
    pause()
""")
        self.cycle()
        self.checkpoint()
        self.bundle.grant("CAP_SETUID")
        self.bundle.options = ["--network=none"]  # or the Gofer would refuse it
        self.refuse_restore("TCP socket 0.0.0.0:80", "denied")

    def test_a_connection_keeps_a_low_port_only_with_the_capability(self):
        self.bundle.grant("CAP_NET_BIND_SERVICE", "CAP_SETUID")
        self.start_python("""
    listener = made(AF_INET, SOCK_STREAM, ("", 8000), 5)
    client = made(AF_INET, SOCK_STREAM, ("", 80))
    client.connect(("127.0.0.1", 8000))
    os.setuid(7)
    pause()
""")
        self.cycle()
        self.checkpoint()
        self.bundle.grant("CAP_SETUID")
        self.refuse_restore("TCP socket 127.0.0.1:80", "denied")

    def test_the_new_policy_decides_who_reaches_a_listener(self):
        self.start_python("""
    listener = made(AF_INET, SOCK_STREAM, ("", 8000), 5)
    pause()
""")
        self.checkpoint()
        (self.bundle.path / "policy.json").write_text('{"ingress": {"ports": []}}')
        self.bundle.options = [*self.bundle.options, "--policy", self.bundle.path / "policy.json"]
        self.restore()
        with self.assertRaises(ConnectionResetError):
            self.outside.connect(GUEST, 8000).recv(1)
        self.expect_done()

    def test_a_socket_in_a_bind_mount_is_made_again_unless_it_is_in_use(self):
        shared = self.bundle.path / "shared"
        shared.mkdir()
        self.config["mounts"].append(bind(shared, "/shared"))

        def connect():
            client = self.enterContext(socket.socket(socket.AF_UNIX))
            client.settimeout(TIMEOUT_SECONDS)
            client.connect(str(shared / "socket"))
            return client
        self.start_python("""
    listener = made(AF_UNIX, SOCK_STREAM, "/shared/socket", 5)
    os.chmod("/shared/socket", 0o620)
    print("ready")
    earlier = listener.accept()[0]
    pause()
    same((error_of(earlier.recv, 9), earlier.recv(9)), ("ECONNRESET", b""))
    listener.accept()[0].send(b"hello")
""")
        connect()
        self.expect("ready\n")
        self.checkpoint("--leave-running")
        self.refuse_restore("cannot bind the socket /shared/socket", "in use")
        self.cycle()
        self.checkpoint()
        (shared / "socket").unlink()
        alone = self.spawn("--network=none", "restore", "--detach", "--image-path", self.image, "alone")
        self.assertEqual((self.finish(alone), os.stat(shared / "socket").st_mode & 0o777), (0, 0o620))
        self.succeed("delete", "--force", "alone")
        (shared / "socket").unlink()
        self.restore()
        self.assertEqual(os.stat(shared / "socket").st_mode & 0o777, 0o620)
        client = connect()
        self.expect_done()
        self.assertEqual(client.recv(9), b"hello")

    def test_a_deleted_name_does_not_lead_to_the_hosts_new_socket(self):
        shared = self.bundle.path / "shared"
        shared.mkdir()
        self.config["mounts"].append(bind(shared, "/shared"))
        self.start_python("""
    made(AF_UNIX, SOCK_STREAM, "/shared/socket").close()
    deleted = os.open("/shared/socket", os.O_PATH)
    os.unlink("/shared/socket")
    pause()
    same(error_of(socket(AF_UNIX).connect, f"/proc/self/fd/{deleted}"), "ECONNREFUSED")
""")
        self.checkpoint()
        newer = self.enterContext(socket.socket(socket.AF_UNIX))
        newer.bind(str(shared / "socket"))
        newer.listen()
        (self.bundle.path / "policy.json").write_text('{"host_sockets": ["/shared/socket"]}')
        self.bundle.options = [*self.bundle.options, "--policy", self.bundle.path / "policy.json"]
        self.restore()
        self.say("\n")
        self.assertEqual(self.expect("\n"), "done\n")
