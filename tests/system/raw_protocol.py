"""Requests and replies as bytes, for tests that must say what tracedctl never would."""

import collections
import os
import socket

INFO, PROCESSES, LIST, STATUS, START, STOP, PAUSE, RESUME, CLEAR, DELETE, WAIT, OPEN, EXPORT, FOLLOW = range(1, 15)
SNAPSHOT, SNAPSHOTS, TRIGGERS = range(20, 23)
PASSED_FILE, PASSED_PIPE = 1, 2
FIELDS = {"version": 1, "verb": 2, "session": 3, "options": 4, "query": 5, "transient": 6, "storage": 7, "command": 8,
          "pid": 9, "unit": 11, "reason": 20, "before_ns": 21, "wait": 22, "with_snapshots": 23, "added_rules": 24,
          "unknown": 1000}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, str):
        return varint(number << 3 | 2) + varint(len(value.encode())) + value.encode()
    return varint(number << 3) + varint(value)


def request(verb, session=None, **fields):
    fields = {"version": 1, "verb": verb, "session": session, **fields}
    return b"".join(field(FIELDS[name], value) for name, value in fields.items() if value is not None)


def take_varint(data):
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number
    return None


def parse(packed):
    """The values of each field of a message that has only numbers, texts and messages."""
    fields, data = collections.defaultdict(list), iter(packed)
    while tag := take_varint(data):
        value = take_varint(data)
        fields[tag >> 3].append(bytes(next(data) for _ in range(value)) if tag & 7 == 2 else value)
    return fields


class Connection(socket.socket):
    def __init__(self):
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.connect(os.environ["TRACED_SOCKET"])
        self.settimeout(120)

    def ask(self, packed, fds=()):
        socket.send_fds(self, [b"tctl" + packed], fds)
        return self

    def reply(self):
        packed = self.recv(65536)
        assert packed, "the daemon hung up"
        return parse(packed)

    def refusal(self):
        """The next reply's error, or None."""
        return next((text.decode() for text in self.reply()[1]), None)


def usage():
    """The quotas that this user has in use, apart from the connection that asks."""
    with Connection() as connection:
        rows = map(parse, parse(connection.ask(request(INFO)).reply()[5][0])[5])
    used = {row[1][0].decode(): row[2][0] for row in rows}
    used["max-connections"] -= 1
    return {name: amount for name, amount in used.items() if amount}
