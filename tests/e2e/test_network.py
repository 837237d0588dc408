"""Traffic between a sandbox with no policy and servers in another namespace."""
import os
import signal
import socket
import stat
from pathlib import Path

from bundle import bind
from e2e.case import ID, children_of, descendants_of, process_status
from e2e.network import GUEST, GUEST_SIX, SERVER, SERVER_SIX, Namespace, NetworkTest, echo, join, set_network


class Connections(NetworkTest):
    def test_outbound(self):
        def reset(connection):
            connection.recv(1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7))
        peers = self.outside.serve(SERVER, 7, echo)
        self.outside.serve(SERVER_SIX, 7, echo)
        self.outside.serve(SERVER, 9, reset)
        self.python("""
            import threading
            for address, own in (SERVER, GUEST), (SERVER_SIX, GUEST_SIX):
                s = create_connection((address, 7))
                assert (s.getsockname()[0], s.getpeername()[:2]) == (own, (address, 7))
                data = os.urandom(3_000_000)
                threading.Thread(target=lambda: (s.sendall(data), s.shutdown(SHUT_WR))).start()
                assert s.recv(1, MSG_PEEK) == data[:1]
                assert s.recv(len(data), MSG_WAITALL) == data and s.recv(1) == b""

            s = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)
            s.bind((GUEST, 4000))
            assert s.connect_ex((SERVER, 7)) == errno.EINPROGRESS
            assert select.select([], [s], [])[1] and s.getsockopt(SOL_SOCKET, SO_ERROR) == 0
            assert s.getsockname() == (GUEST, 4000) and error_of(s.recv, 1) == "EAGAIN"
            assert [s.connect_ex((SERVER, 7)) for _ in range(2)] == [0, errno.EISCONN]

            s = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)
            assert s.connect_ex((SERVER, 8)) == errno.EINPROGRESS
            assert select.select([], [s], [])[1] and s.getsockopt(SOL_SOCKET, SO_ERROR) == errno.ECONNREFUSED
            assert error_of(socket(AF_INET6).connect, ("2001:db8:1::1", 7)) == "ENETUNREACH"

            s = create_connection((SERVER, 9))
            s.send(b"x")
            assert error_of(s.recv, 1) == "ECONNRESET" and error_of(s.send, b"x") == "EPIPE"

            s = socket(AF_INET6)
            s.setsockopt(SOL_TCP, TCP_MAXSEG, 600)
            s.sendto(b"fast", MSG_FASTOPEN, ("::ffff:" + SERVER, 7))
            assert s.recv(9) == b"fast" and 500 < s.getsockopt(SOL_TCP, TCP_MAXSEG) <= 600
            assert error_of(s.setsockopt, SOL_IP, IP_OPTIONS, bytes(4)) == "ENOPROTOOPT"
            assert error_of(socket, AF_INET, SOCK_STREAM, IPPROTO_MPTCP) == "EPROTONOSUPPORT"
            """)
        self.assertEqual(peers, [GUEST] * 3)

    def test_bulk_transfers_with_vectors_and_faults(self):
        self.outside.serve(SERVER, 7, echo)
        self.python("""
            import mmap, threading
            s = create_connection((SERVER, 7))
            for length in [100_000] * 40 + [16_385, 131_072, 131_073, 147_457]:
                data = os.urandom(length)
                threading.Thread(target=s.sendall, args=(data,)).start()
                parts = [bytearray(size) for size in [500] * 20 + [0, length - 10_000]]
                assert s.recvmsg_into(parts, 0, MSG_WAITALL)[0] == length and b"".join(parts) == data

            file = os.memfd_create("shrinking")
            os.write(file, data)
            mapped = mmap.mmap(file, 32_768)
            assert s.sendmsg([b"<", mapped, b">"]) == 32_770
            assert s.recv(32_770, MSG_WAITALL) == b"<" + data[:32_768] + b">"
            os.ftruncate(file, 0)
            assert error_of(s.send, mapped) == "EFAULT"
            s.send(b"x")
            assert error_of(s.recv_into, mapped) == "EFAULT"
            """)

    def test_waiting(self):
        self.outside.serve(SERVER, 7, echo)
        self.outside.bound(SERVER, 9)
        self.python("""
            s = create_connection((SERVER, 7))
            assert s.send(b"x") and s.recv(1)
            waiter = select.epoll()
            waiter.register(s, select.EPOLLIN | select.EPOLLET)
            for _ in range(3):
                assert s.send(b"xy") and waiter.poll(60) and s.recv(1) and not waiter.poll(0)

            s = create_connection((SERVER, 9))
            s.setsockopt(SOL_SOCKET, SO_RCVTIMEO, bytes(8) + (10000).to_bytes(8, "little"))
            assert error_of(s.recv, 1) == "EAGAIN"
            assert error_of(s.sendall, bytes(8 << 20), MSG_DONTWAIT) == "EAGAIN"

            s = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)
            assert [s.connect_ex(("192.0.2.99", 7)) for _ in range(2)] == [errno.EINPROGRESS, errno.EALREADY]
            assert error_of(s.send, b"x") == "EAGAIN" and not select.select([s], [s], [], 0)[1]
            s.shutdown(SHUT_RDWR)
            s.setblocking(True)
            s.connect((SERVER, 7))
            assert s.send(b"x") and s.recv(1) == b"x"
            """)

    def test_listeners_are_bound_outside(self):
        self.inside.bound("0.0.0.0", 5000)
        self.inside.serve("127.0.0.11", 7, echo)
        self.inside.serve_datagrams("127.0.0.11", 7)
        command = self.python_in_background("""
            assert error_of(socket().bind, ("", 5000)) == "EADDRINUSE"
            assert error_of(socket().bind, (SERVER, 0)) == "EADDRNOTAVAIL"
            s = socket()
            s.setsockopt(SOL_IP, 15, True)  # IP_FREEBIND
            s.bind((SERVER, 0))
            for kind in SOCK_STREAM, SOCK_DGRAM:
                s = socket(AF_INET, kind)
                s.connect(("127.0.0.11", 7))
                assert s.send(b"local") and s.recv(9) == b"local"
            public = create_server(("::", 8080), family=AF_INET6, dualstack_ipv6=True)
            local = create_server(("127.0.0.1", 8081))
            for address in "127.0.0.1", GUEST:
                s = create_connection((address, 8080))
                assert public.accept()[1][:2] == ("::ffff:" + address, s.getsockname()[1])
            print("ready")
            for listener in [public] * 41 + [local]:
                connection, peer = listener.accept()
                connection.send(peer[0].encode())
                connection.close()
            input()
            """)
        clients = [self.outside.connect(GUEST, 8080) for _ in range(40)]
        self.assertEqual({client.recv(99) for client in clients}, {b"::ffff:" + SERVER.encode()})
        self.assertEqual(self.outside.connect(GUEST_SIX, 8080).recv(99), SERVER_SIX.encode())
        self.assertRaises(ConnectionRefusedError, self.outside.connect, GUEST, 8081)
        self.assertEqual(self.inside.connect("127.0.0.1", 8081).recv(99), b"127.0.0.1")
        self.expect_success(command)

    def test_own_connections_stay_in_the_sentry(self):
        self.python("""
            listener = create_server(("127.0.0.1", 8080))
            assert create_connection(("127.0.0.1", 8080)).send(b"x") and listener.accept()[0].recv(1) == b"x"
            """)
        counts = self.inside.call(lambda: open("/proc/thread-self/net/snmp").read())
        names, values = [line.split() for line in counts.splitlines() if line.startswith("Tcp:")]
        self.assertEqual(values[names.index("OutSegs")], "0")

    def test_datagrams(self):
        self.outside.serve_datagrams(SERVER, 7)
        self.outside.serve_datagrams(SERVER_SIX, 7)
        last = self.outside.serve_datagrams(SERVER, 9, lambda data: None)
        command = self.python_in_background("""
            for family, address, own in (AF_INET, SERVER, GUEST), (AF_INET6, SERVER_SIX, GUEST_SIX):
                s = socket(family, SOCK_DGRAM)
                for data in b"", b"one", bytes(60000), b"two":
                    s.sendto(data, (address, 7))
                    reply, sender = s.recvfrom(65536)
                    assert (reply, sender[:2]) == (data, (address, 7))
                s.connect((address, 8))
                assert s.getsockname()[0] == own
                assert s.send(b"x") and error_of(s.recv, 1) == "ECONNREFUSED"
            assert error_of(s.sendto, b"x", ("2001:db8:1::1", 7)) == "ENETUNREACH"
            s = socket(AF_INET, SOCK_DGRAM)
            s.setsockopt(SOL_IP, IP_ADD_MEMBERSHIP, inet_aton("233.252.0.1") + bytes(4))
            s.bind(("", 5353))
            print("ready")
            for _ in range(2):
                s.sendto(*s.recvfrom(99))
            input()
            for _ in range(50):
                s.sendto(b"parting", (SERVER, 9))
            os._exit(0)
            """)
        client = self.outside.bound(SERVER, 0, socket.SOCK_DGRAM)
        for address in GUEST, "233.252.0.1":
            client.sendto(b"hello", (address, 5353))
            self.assertEqual(client.recvfrom(99), (b"hello", (GUEST, 5353)))
        self.expect_success(command)
        self.wait_until(lambda: len(last) == 50)

    def test_ping(self):
        self.python("""
            assert error_of(socket, AF_INET, SOCK_DGRAM, IPPROTO_ICMP) == "EACCES"
            """)
        self.config["linux"]["sysctl"] = {"net.ipv4.ping_group_range": "0 0"}
        self.bundle.grant("CAP_NET_RAW")
        for address in SERVER, SERVER_SIX, "127.0.0.1":
            self.assertIn("1 packets received", self.output_of(f"ping -c1 {address}"))
        del self.config["linux"]["sysctl"]
        self.python("""
            s = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)
            s.sendto(bytes([8, 0, 0, 0, 0, 0, 0, 5]) + b"data", (SERVER, 0))
            reply, sender = s.recvfrom(99)
            assert (reply[0], reply[7:], sender) == (0, bytes([5]) + b"data", (SERVER, 0))
            assert error_of(s.sendto, bytes([5] + [0] * 7), (SERVER, 0)) == "EINVAL"
            """)


class Namespaces(NetworkTest):
    def gofers(self):
        return [child for child in children_of(self.state()["pid"])
                if process_status(child)["Name"] == "runsc-c-network"]

    def test_interfaces_are_kept_current(self):
        command = self.run_in_background()
        report = "ip -o address; ip route; ifconfig eth0; route -n; ls /sys/class/net; cat /sys/class/net/eth0/mtu"
        shown = self.succeed("exec", ID, "sh", "-c", report)
        for text in (f"eth0    inet {GUEST}/24", f"inet6 {GUEST_SIX}/64", f"default via {SERVER} dev eth0",
                     f"inet addr:{GUEST}", "Mask:255.255.255.0", f"0.0.0.0         {SERVER}", "eth0\nlo\n1500\n"):
            self.assertIn(text, shown)
        self.inside.configure("link add eth1 type veth peer name eth2", "address add 198.51.100.2/24 dev eth1",
                              "link set eth0 mtu 1400")
        shown = self.succeed("exec", ID, "sh", "-c", report)
        self.assertIn("eth1    inet 198.51.100.2/24", shown)
        self.assertIn("eth0\neth1\neth2\nlo\n1400\n", shown)
        self.expect_success(command)

    def test_a_new_namespace_gets_its_gofer_when_it_is_used(self):
        set_network(self.config, None)
        command = self.run_in_background()
        self.assertEqual(self.gofers(), [])
        outside = self.enterContext(Namespace())
        join(self.enterContext(Namespace(f"/proc/{self.state()['pid']}/ns/net")), outside)
        outside.serve(SERVER, 13, lambda connection: connection.sendall(b"noon\n"))
        self.assertEqual(self.succeed("exec", ID, "nc", SERVER, "13"), "noon\n")
        self.assertEqual(len(self.gofers()), 1)
        self.expect_success(command)
        self.assert_nothing_left()

    def test_none(self):
        peers = self.outside.serve(SERVER, 7, echo)
        self.inside.serve("127.0.0.1", 7, echo)
        command = self.python_in_background("""
            assert if_nameindex() == [(1, "lo")]
            assert error_of(socket().connect, (SERVER, 7)) == "ENETUNREACH"
            assert error_of(socket().connect, ("127.0.0.1", 7)) == "ECONNREFUSED"
            listener = create_server(("", 8080))
            create_connection(("127.0.0.1", 8080))
            print("ready")
            input()
            """, "--network=none")
        self.assertRaises(ConnectionRefusedError, self.outside.connect, GUEST, 8080)
        self.assertEqual((self.gofers(), peers), ([], []))
        self.expect_success(command)
        self.refuse(["--network=host", "run", ID], "--network", "host")

    def test_the_gofer_is_jailed_and_its_death_ends_the_sandbox(self):
        self.process["user"] = {"uid": 1000, "gid": 1000}
        del self.config["mounts"][-4:]
        command = self.run_in_background()
        (gofer,) = self.gofers()
        status = process_status(gofer)
        self.assertEqual((status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16), status["Uid"].split()),
                         ("2", "1", 0, ["1000"] * 4))
        self.assertEqual(os.listdir(f"/proc/{gofer}/root"), [])
        for stub in descendants_of(self.host_process("sentry")):
            self.assertNotIn("socket:", "".join(map(os.readlink, Path(f"/proc/{stub}/fd").iterdir())))
        self.assertEqual(os.stat(f"/proc/{gofer}/ns/net").st_ino, os.fstat(self.inside.fd).st_ino)
        os.kill(self.host_process("sentry"), signal.SIGSTOP)
        os.kill(gofer, signal.SIGKILL)
        self.assertEqual(self.finish(command), 128 + signal.SIGKILL)
        self.assert_nothing_left()


class HostSockets(NetworkTest):
    def setUp(self):
        super().setUp()
        self.folder = self.bundle.path / "sockets"
        self.folder.mkdir()
        self.folder.chmod(0o777)
        self.config["mounts"].append(bind(self.folder, "/sockets"))

    def listen(self, name):
        listener = self.enterContext(socket.create_server(str(self.folder / name), family=socket.AF_UNIX))
        listener.setblocking(False)
        return listener

    def test_the_hosts_are_out_of_reach(self):
        listener = self.listen("daemon")
        self.python("""
            assert error_of(socket(AF_UNIX).connect, "/sockets/daemon") == "ECONNREFUSED"
            assert error_of(socket(AF_UNIX).bind, "/sockets/daemon") == "EADDRINUSE"
            """)
        self.assertRaises(BlockingIOError, listener.accept)

    def test_the_host_reaches_a_guests(self):
        self.process["user"] = {"uid": 1000, "gid": 1001}
        command = self.python_in_background("""
            os.mkdir("/sockets/run")
            listener = create_server("/sockets/run/guest", family=AF_UNIX)
            own = socket(AF_UNIX)
            own.connect("/sockets/run/guest")
            assert own.send(b"own") and listener.accept()[0].recv(9) == b"own"
            print("ready")
            connection = listener.accept()[0]
            connection.send(connection.recv(9).upper())
            assert connection.recv(9) == b""
            """)
        made = (self.folder / "run/guest").stat()
        self.assertEqual((stat.filemode(made.st_mode), made.st_uid, made.st_gid), ("srwxr-xr-x", 1000, 1001))
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.folder / "run/guest"))
            client.send(b"host")
            self.assertEqual(client.recv(9), b"HOST")
        self.expect_success(command)
