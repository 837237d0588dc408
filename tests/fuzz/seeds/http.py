from fuzz.seeds import turns

GUEST, SERVER = 0, 1
CHUNKED = b"Transfer-Encoding: chunked\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
OK = b"HTTP/1.1 200 OK\r\n"


def exchanges(host):
    def head(start, more=b""):
        return GUEST, start + b" HTTP/1.1\r\nHost: " + host + b"\r\n" + more + b"\r\n"
    yield (head(b"GET /", b"x-key: theirs\r\n"), (SERVER, OK + b"A: sk-sk-7q\r\nContent-Length: 11\r\n\r\nsk-sk-s"),
           (SERVER, b"k-7q"), head(b"HEAD http://" + host + b"/"), (SERVER, OK + CHUNKED + b"\r\n"))
    yield (head(b"POST /", CHUNKED), (SERVER, b"HTTP/1.1 100 Continue\r\n\r\n"),
           (GUEST, b"1;a=b\r\nx\r\n0\r\nA: b\r\n\r\n"),
           (SERVER, OK + CHUNKED + b"\r\n4\r\nsk-s\r\n4\r\nk-7q\r\n0\r\n\r\n"))
    yield head(b"PUT /", b"Content-Length: 1\r\n"), (GUEST, b"x"), (SERVER, OK + b"\r\nsk-"), (SERVER, b"")
    yield head(b"GET /", UPGRADE), (SERVER, b"HTTP/1.1 101 OK\r\n" + UPGRADE + b"\r\n")


SEEDS = [turns(is_intercepted, *parts) for is_intercepted, host in enumerate([b"a.example:80", b"key.example"])
         for parts in exchanges(host)]
WORDS = [CHUNKED, UPGRADE, b"Host: b.example\r\n", b"Content-Length: 1\r\n", b"Connection: close\r\n", b"\r\n ",
         b"CONNECT ", b"TRACE ", b"OPTIONS *", b"HTTP/1.0", b"sk-sk-7q"]
QUICK_RUNS = 30000
