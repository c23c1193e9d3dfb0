"""Columns that are named like a class's probability, and hold something else."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

_STATISTICS = frozenset(("value", "val", "adj", "adjusted", "value_adj"))  # after p_
_OFF = 1e-4  # how far from 1 probabilities may add up without a cause being sought


def is_statistic(name: str) -> bool:
    return name.casefold() in _STATISTICS


def strays(columns: Mapping[str, Sequence[float]], certain: Collection[str]) -> list[str]:
    """Those columns without which the rest of the rows add up to 1 far better. NaN stands for a cell with no number."""
    found = [name for name, cells in columns.items() if name not in certain and len(cells) and np.isnan(cells).all()]
    names = [name for name in columns if name not in found]
    if len(names) < 2:
        return []
    table = np.array([columns[name] for name in names], float).T
    table = table[np.isfinite(table).all(axis=1)]
    if not len(table):
        return found
    excess, doubtful, dropped = (
        table.sum(axis=1) - 1,
        [i for i, name in enumerate(names) if name not in certain],
        list[int](),
    )
    before = error = np.abs(excess).mean()
    while error > _OFF and doubtful and len(names) - len(dropped) > 2:
        errors = np.abs(excess[:, None] - table[:, doubtful]).mean(axis=0)
        if errors.min() >= error:
            break
        dropped.append(doubtful.pop(int(errors.argmin())))
        excess, error = excess - table[:, dropped[-1]], errors.min()
    return found + [names[i] for i in dropped if error < min(before / 10, 0.01)]
