"""What the benchmarks share: the data folder, timers and the table of results."""

import gc
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from gmcrf import _kernels

GMCRF = [sys.executable, "-m", "gmcrf"]


def data() -> Path:
    if "GMCRF_DATA" not in os.environ:
        sys.exit("Set GMCRF_DATA to the folder of corpora; docs/performance.md lists them.")
    return Path(os.environ["GMCRF_DATA"])


def timed(work, repeats=1):
    """(the least seconds that a call took, its result)."""
    times = []
    for _ in range(repeats):
        result = None
        gc.collect()
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def process(command, repeats=1):
    """The least seconds that a whole process took."""
    return timed(lambda: subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True), repeats)[0]


def peak_megabytes(command):
    """A process counts the memory of the one that started it, so a small one starts it."""
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", starter, *map(str, command)])) * 1024 / 1e6


def header(peer, ours="gmcrf", more=()):
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    print(f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {_kernels.level} kernels\n")
    titles = [ours, peer, "Ratio", *more]
    print(f"| Work | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}", flush=True)


def row(work, ours, theirs):
    print(f"| {work} | {duration(ours)} | {duration(theirs)} | {theirs / ours:.1f}× |", flush=True)


def duration(seconds):
    value, unit = next(
        (seconds * f, u) for f, u in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")) if seconds * f >= 1
    )
    return f"{value:.3g} {unit}"
