import ipaddress
import socket
import struct

from fuzz.seeds import pieces

DESCRIBE, ROUTE, BIND, CONNECT, LISTEN, ROOM, CONFIGURE, JOIN, SEND, CLOSE, UNIX_BIND, UNIX_CONNECT = range(1, 13)
NEW_POLICY = 100
UDP = socket.IPPROTO_UDP
ALLOWED, DENIED = "::ffff:127.0.0.3", "::ffff:127.0.0.2"
OPTION = struct.pack("<3i", socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)


def request(kind, held=1, peer=ALLOWED, port=7, local_port=0, protocol=socket.IPPROTO_TCP, number=0, payload=b"",
            family=socket.AF_INET):
    local = ipaddress.ip_address("::ffff:0.0.0.0" if family == socket.AF_INET else "::").packed
    return struct.pack("<3QH2BI16sI16sI3I2H2I16s", 1, held, 0, kind, family, protocol, 0, local, local_port,
                       ipaddress.ip_address(peer).packed, port, 0, 2000000000, number, 0, 0, 1, 0,
                       b"sh") + pieces(payload)


SEEDS = [pieces(b"\0\2id\0\3abc") + b"".join(requests) for requests in [
    [request(DESCRIBE), request(ROUTE, payload=OPTION)],
    [request(CONNECT, payload=OPTION), request(CONFIGURE, payload=OPTION), request(NEW_POLICY, number=1)],
    [request(CONNECT, peer=DENIED), request(CONNECT, port=53), request(CLOSE)],
    [request(BIND, local_port=80, payload=OPTION), request(LISTEN, number=4), request(CONNECT, 2, port=80),
     request(ROOM, number=1), request(CLOSE, 2 ** 63, number=1)],
    [request(BIND, protocol=UDP, local_port=9), request(SEND, port=9, payload=b"x"), request(SEND),
     request(SEND, peer=DENIED), request(NEW_POLICY, number=1), request(SEND, port=9)],
    [request(BIND, protocol=UDP, family=socket.AF_INET6), request(SEND, peer="::1", port=53, payload=b"query"),
     request(JOIN, peer="ff02::1", number=1), request(JOIN, peer="::ffff:224.0.0.1")],
    [request(UNIX_BIND, payload=b"/a/b"), request(UNIX_CONNECT, payload=b"/masked/a")],
]]
WORDS = [ipaddress.ip_address(address).packed for address in (ALLOWED, DENIED, "::", "::ffff:0.0.0.0")]
MAX_LENGTH = 2048
QUICK_RUNS = 3000
