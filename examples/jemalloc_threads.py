"""Load jemalloc into a Python whose threads are already running, and use it in each.

jemalloc keeps its per-thread state in initial-exec TLS, more of it than the stock
loader has room for after start-up. On Debian it is in the package libjemalloc2.

    /usr/bin/python3 examples/jemalloc_threads.py
    target/release/ld-heddle /usr/bin/python3 examples/jemalloc_threads.py

The first fails with "cannot allocate memory in static TLS block".
"""

import ctypes
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

LIBRARY = "libjemalloc.so.2"
THREADS = 32
STACK_KIB = 256


class Jemalloc:
    """The few functions of jemalloc's own interface that the example needs."""

    def __init__(self) -> None:
        pointer, size, flags = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        self.library = ctypes.CDLL(LIBRARY)
        self.library.mallocx.argtypes = [size, flags]
        self.library.mallocx.restype = pointer
        self.library.sallocx.argtypes = [pointer, flags]
        self.library.sallocx.restype = size
        self.library.dallocx.argtypes = [pointer, flags]
        self.library.dallocx.restype = None
        self.library.mallctl.argtypes = [
            ctypes.c_char_p,
            pointer,
            pointer,
            pointer,
            size,
        ]

    def allocated_by_this_thread(self) -> int:
        """Read a counter that jemalloc keeps in its TLS."""
        count = ctypes.c_uint64()
        length = ctypes.c_size_t(ctypes.sizeof(count))
        error = self.library.mallctl(
            b"thread.allocated", ctypes.byref(count), ctypes.byref(length), None, 0
        )
        if error:
            raise OSError(error, "mallctl failed")
        return count.value


def work(number: int, loaded: Future[Jemalloc], step: threading.Barrier) -> bool:
    """Allocate a block, and tell whether jemalloc counted it for this thread alone."""
    step.wait()  # running
    jemalloc = loaded.result()
    size = 4096 * number
    block = jemalloc.library.mallocx(size, 0)
    ctypes.memset(block, number, size)
    step.wait()  # every thread has allocated
    intact = ctypes.string_at(block, size) == bytes([number]) * size
    usable: int = jemalloc.library.sallocx(block, 0)
    counted = jemalloc.allocated_by_this_thread()
    jemalloc.library.dallocx(block, 0)
    return intact and counted == usable


def main() -> None:
    threading.stack_size(STACK_KIB * 1024)
    loaded: Future[Jemalloc] = Future()
    step = threading.Barrier(THREADS + 1, timeout=60)
    with ThreadPoolExecutor(THREADS) as pool:
        results = [pool.submit(work, n + 1, loaded, step) for n in range(THREADS)]
        step.wait()
        print(f"{THREADS} threads are running on {STACK_KIB} KiB stacks", flush=True)
        try:
            loaded.set_result(Jemalloc())
        except OSError as error:
            loaded.cancel()
            sys.exit(str(error))
        print(f"loaded {LIBRARY}")
        step.wait()
    if not all(result.result() for result in results):
        sys.exit("a thread saw another thread's allocator state")
    print(f"{THREADS} threads used jemalloc, each with its own thread-local state")


if __name__ == "__main__":
    main()
