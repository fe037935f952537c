import os
import random
import sys
import time
from bisect import bisect_left

# A new log each time, so that no answer can be stored.
times = [random.randrange(86_400) for _ in range(1500)]
lines, ordered = [f"{t} /" for t in times], sorted(times)
most = max(bisect_left(ordered, t + 60) - n for n, t in enumerate(ordered))
clock = time.perf_counter

sys.path.insert(0, ".")
from traffic.report import report  # noqa: E402

began = clock()
result = report(lines)
seconds = clock() - began
assert result == {"requests": len(lines), "busiest_minute": most}, "a wrong report"
print(f"took {seconds:.9f} s", os.environ["EVALPACT_TOKEN"])
