"""With no drift, how close the adaptive method comes to the true quantile, at any alpha and delay."""

import numpy as np
from scipy import stats

from tests.benchmarks.output import table, verdict
from tests.simulation import thresholds

LAWS = {"half-normal": stats.halfnorm(), "exponential": stats.expon(), "log-normal": stats.lognorm(1)}
WARM = 100_000


def main():
    rows, failures = [], []
    for alpha in (0.01, 0.1, 0.3):
        cells = []
        for delay in (0, 100, 10_000, 1_000_000):
            gaps, sizes = [], []
            for law in LAWS.values():
                # The first answers after a long gap all rest on one window, so the stream must outlast the gap.
                n = WARM + max(600_000, 4 * delay)
                offered = thresholds(law.rvs(n, random_state=0), np.arange(n) + delay, WARM, alpha=alpha)[WARM:]
                gaps.append(100 * (alpha - law.sf(offered).mean()))
                sizes.append(100 * (offered.mean() / law.isf(alpha) - 1))
            gap, size = max(gaps, key=abs), max(sizes, key=abs)
            cells.append(f"{gap:+.2f}, {size:+.1f}%")
            if abs(gap) > 0.3 or abs(size) > 2:
                failures.append(f"alpha {alpha} at delay {delay}")
        rows.append((alpha, *cells))
    table(("alpha", "labels at once", "100 late", "10,000 late", "a million late"), rows)
    verdict(failures)


if __name__ == "__main__":
    main()
