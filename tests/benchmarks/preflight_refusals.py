"""How often the preflight refuses an honest route. Each is a random mix of oddities.

python -m tests.benchmarks.preflight_refusals 1000
"""

import random
import sys

from evalpact.preflight import sending
from tests.preflight.cases import check_on, honest_mix

if __name__ == "__main__":
    sending.FIRST_WAIT_S = 0.0
    count, refused = int(sys.argv[1]), 0
    for seed in range(count):
        switches, overrides = honest_mix(random.Random(seed))
        report = check_on(switches, *overrides, seed=seed)
        if report.verdict != "ready":
            refused += 1
            print(seed, switches, [each[:40] for each in overrides])
            for finding in report.findings:
                if finding.required and finding.verdict == "unsupported":
                    print(f"    {finding.capability}: {finding.evidence}")
    print(f"{refused} of {count} honest routes were refused")
