"""An OTLP receiver on loopback whose answers a test chooses, and a decoder of what it was sent."""

import gzip
import http.server
import struct
import threading
from collections import defaultdict

PROTOBUF = "application/x-protobuf"


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def fields(data):
    """A message's values by field number: integers for varints, and bytes for the rest."""
    result, at = defaultdict(list), 0
    while at < len(data):
        tag, at = varint(data, at)
        if tag & 7 == 0:
            value, at = varint(data, at)
        else:
            size, at = varint(data, at) if tag & 7 == 2 else (8, at)
            value, at = data[at:at + size], at + size
        result[tag >> 3].append(value)
    return result


def any_value(data):
    (number, (value,)), = fields(data).items()
    return {1: lambda: value.decode(), 2: lambda: bool(value), 3: lambda: value - (value >> 63 << 64),
            4: lambda: struct.unpack("<d", value)[0], 5: lambda: [any_value(item) for item in fields(value)[1]],
            7: lambda: value}[number]()


def attributes(pairs):
    result = {pair[1][0].decode(): any_value(pair[2][0]) for pair in map(fields, pairs)}
    assert len(result) == len(pairs), "a key is repeated"
    return result


def decode(request):
    for resource_spans in map(fields, fields(request)[1]):
        resource = attributes(fields(resource_spans[1][0])[1])
        for span in map(fields, fields(resource_spans[2][0])[2]):
            start, end = (int.from_bytes(span[number][0], "little") for number in (7, 8))
            status = fields(span[15][0]) if span[15] else None
            yield {"trace": span[1][0].hex(), "id": span[2][0].hex(), "parent": b"".join(span[4]).hex(),
                   "name": span[5][0].decode(), "start": start, "duration": end - start, "resource": resource,
                   "attributes": attributes(span[9]), "events": [fields(event)[2][0].decode() for event in span[11]],
                   "error": status[2][0].decode() if status and status[3] == [2] else None}


def sized(number, data):
    assert len(data) < 128
    return bytes([number << 3 | 2, len(data)]) + data


def partial_success(n_rejected, message):
    return 200, {"Content-Type": PROTOBUF}, sized(1, bytes([8, n_rejected]) + sized(2, message.encode()))


def failure(status, message="", **headers):
    return status, {"Content-Type": PROTOBUF, **headers}, sized(2, message.encode())


class Receiver(http.server.ThreadingHTTPServer):
    """Gives the answers of `script` first, and then `usual`. `bodies` holds the requests that got a 200."""

    def __init__(self, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.bodies = [], [], []
        self.usual = 200, {"Content-Type": PROTOBUF}, b"\x0a\x00"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def spans(self):
        return [span for body in self.bodies for span in decode(body)]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, len(body)))
        status, headers, answer = self.server.script.pop(0) if self.server.script else self.server.usual
        if status == 200:
            self.server.bodies.append(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
