"""Serves made-up requests flat out, and keeps their count in the file that it is given."""

import json
import mmap
import re
import struct
import sys
import zlib

WORDS = [f"item{i * 7919 % 1000}" for i in range(200)]
TEXT = " ".join(WORDS)
DOCUMENT = json.dumps({word: [1, 2.5, None] for word in WORDS})


def tokenize():
    return TEXT.split()


def compress():
    return zlib.compress(TEXT.encode())


def rank():
    return sorted(WORDS)


def total():
    amount = 0
    for i in range(500):
        amount += i * i
    return amount


def index():
    positions = {}
    for position, word in enumerate(WORDS):
        positions[word] = position
    return positions


def label():
    text = ""
    for word in WORDS:
        text += f"<{word}>"
    return text


def checksum():
    value = 0
    for character in TEXT:
        value = (value * 31 + ord(character)) % 65521
    return value


def serve():
    """Ten functions take nearly all the time, so that chance cannot change which ten come first."""
    for _ in range(4):
        tokenize(), tokenize(), tokenize(), tokenize(), rank(), total(), index(), label()
    compress(), compress(), checksum(), re.findall(r"\d\d", TEXT), json.dumps(json.loads(DOCUMENT))


with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 8) as count:
    for served in range(1, 1 << 62):
        serve()
        struct.pack_into("Q", count, 0, served)
