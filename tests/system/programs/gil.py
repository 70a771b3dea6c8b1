"""The main thread waits for the GIL, for a lock and in a sleep."""
import threading
import time

lock, done = threading.Lock(), False


def spin():
    while not done:
        pass
    time.sleep(0.05)
    lock.release()
    # A stack is read after its wake-up, so this thread stays until the process ends.
    threading.Event().wait()


def nap():
    time.sleep(0.05)


def contend():
    for _ in range(10):
        time.sleep(0.001)


def wait_for_lock():
    lock.acquire()


nap()
nap()
lock.acquire()
threading.Thread(target=spin, name="spinner", daemon=True).start()
contend()
done = True
wait_for_lock()
# The names of frames are read from the process a moment after each wait.
time.sleep(0.5)
