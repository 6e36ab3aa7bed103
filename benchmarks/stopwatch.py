"""Runs a command, and prints its seconds to the first line of output, its seconds in all, and its peak MB."""

import resource
import subprocess
import sys
import time

started = time.perf_counter()
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as process:
    process.stdout.readline()
    first_line = time.perf_counter() - started
    process.stdout.read()
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(first_line, time.perf_counter() - started, peak)
sys.exit(process.returncode)
