from fuzz.seeds import turns

GUEST, SERVER = 0, 1


def sized(width, data):
    return len(data).to_bytes(width, "big") + data


def hello(name, more=b"", record_bytes=1000):
    extensions = b"\0\0" + sized(2, sized(2, b"\0" + sized(2, name))) + more
    extensions += b"\0\x0d\0\4\0\2\4\3\0\x0a\0\4\0\2\0\x17"
    body = b"\1" + sized(3, b"\3\3" + bytes(33) + b"\0\2\xc0\x2b\1\0" + sized(2, extensions))
    return [(GUEST, b"\x16\3\1" + sized(2, body[start:start + record_bytes]))
            for start in range(0, len(body), record_bytes)]


SEEDS = [turns(0, *hello(b"a.example"), (SERVER, b"reply"), (GUEST, b""), (SERVER, b"")),
         turns(0, *hello(b"A.example.", record_bytes=30)), turns(0, *hello(b"b.example")),
         turns(0, *hello(b"a.example", b"\xfe\x0d\0\1\0")),
         turns(0, *hello(b"key.example"), (SERVER, b"\x15\3\3\0\2\2\x28")),
         turns(1, (GUEST, b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n"), (SERVER, b"HTTP/1.1 204 None\r\n\r\n")),
         turns(2, (GUEST, b"GET /"), (GUEST, b" HTTP/1.1\r\nHost: a.example\r\n\r\n")),
         turns(2, (SERVER, b"SSH-2.0\r\n"), (GUEST, b"SSH-2.0\r\n")),
         turns(3, (GUEST, b"CONNECT deny.a.example:80 HTTP/1.1\r\n\r\n")), turns(3, (GUEST, b"PRI * HTTP/2.0\r\n"))]
