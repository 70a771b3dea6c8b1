"""Obeys lines as stacks.cc does. It imports nothing of ours."""

import sys
import threading
import time
import zlib

LOCK = threading.Lock()
NOISE = bytes(range(256)) * 16


class Cart:
    def total(self, seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(2000))  # the hot line

    def wait(self):
        with LOCK:  # the line that hangs
            pass


def prices(seconds):
    yield sorted([1], key=lambda _: Cart().total(seconds))


def packs():
    zlib.compress(NOISE)


def adds():
    sum(range(3000))


def alternate(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        packs()
        adds()


def descend(levels, seconds):
    return descend(levels - 1, seconds) if levels else Cart().total(seconds)


def größe(seconds):
    list(prices(seconds))


LOCK.acquire()
for line in sys.stdin:
    word, seconds = line.split()[0], int(line.split()[1]) / 1000
    if word == "thread":
        thread = threading.Thread(target=größe, args=[seconds], name="checkout-worker-with-a-long-name")
        thread.start()
        thread.join()
    elif word == "hang":
        threading.Thread(target=Cart().wait, name="stuck", daemon=True).start()
    elif word == "alternate":
        alternate(seconds)
    elif word == "deep":
        descend(400, seconds)
    print(0, flush=True)
