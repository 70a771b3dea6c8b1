"""A Perfetto trace with the habits of its SDK, written field by field."""

import struct
import zlib

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 0x80 else bytes([number & 0x7f | 0x80]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, each) for each in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, dict):
        value = b"".join(field(*pair) for pair in value.items())
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def fixed(number):
    """field() writes a float in eight bytes, so this gives a fixed64."""
    return struct.unpack("<d", struct.pack("<Q", number))[0]


def event(timestamp, fields, sequence=2):
    return {8: timestamp, 10: sequence, 13: 2, 11: fields}


def packets():
    request_args = [{1: 1, 17: 1}, {10: "rows", 4: -5}, {10: "user", 11: [{10: "id", 3: 7}, {10: "ok", 2: 1}]},
                    {10: "sizes", 12: [{5: 0.5}, {5: 1.5}]}]
    return [
        {10: 1, 6: {1: [{1: 6, 2: 10**9}, {1: 3, 2: 10**6}, {1: 1, 2: 1_700_000_000 * 10**9}], 2: 6}},
        {10: 2, 13: 1, 42: 1, 59: {58: 64, 11: {11: 11}},
         6: {1: [{1: 3, 2: 2 * 10**6}, {1: 64, 2: 50, 3: 1, 4: 1000}]}},
        {10: 2, 60: {1: 10, 3: {1: 100, 6: "shop"}}},
        {10: 2, 60: {1: 11, 5: 10, 4: {1: 100, 2: 101, 5: "main"}}},
        {10: 2, 60: {1: 12, 5: 10, 2: "downloads"}},
        {10: 2, 60: {1: 13, 5: 10, 2: "bytes", 8: {4: 1024, 5: 1}}},
        {**event(10, {9: BEGIN, 10: 1, 3: 1, 4: request_args, 47: fixed(9)}),
         12: {1: {1: 1, 2: "web"}, 2: {1: 1, 2: "request"}, 3: {1: 1, 2: "rid"}, 29: {1: 1, 2: "r8"}}},
        event(5, {9: BEGIN, 23: "query"}), event(1, {9: INSTANT, 23: "miss"}), event(19, {9: END}),
        event(0, {9: BEGIN, 23: "fetch", 11: 12, 48: fixed(9)}), event(1, {9: BEGIN, 23: "dns", 11: 12}),
        event(0, {9: COUNTER, 11: 13, 30: 2}), event(4, {9: END}), event(0, {9: COUNTER, 11: 13, 30: 3}),
        event(7, {9: END, 11: 12}), {**event(3 * 10**6, {9: END, 11: 12}), 58: 3},
        {10: 3, 13: 1, 44: {1: 100, 2: 102, 5: "old", 6: 9000}},
        {10: 3, 11: {1: 5, 23: "legacy", 22: "old", 6: {2: ord("X"), 3: 40}}},
        {10: 3, 11: {1: 50, 23: "load", 22: "old", 6: {2: ord("b"), 6: 4}}},
        {10: 3, 11: {1: 25, 23: "load", 22: "old", 6: {2: ord("e"), 6: 4}}},
    ]


def trace(*more):
    return field(1, [*packets(), *more])


def compressed():
    return field(1, {50: zlib.compress(trace())})
