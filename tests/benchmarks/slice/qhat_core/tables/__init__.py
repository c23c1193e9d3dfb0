"""State as records with named fields, and the kernels that work on them.

- `record` declares some fields. A field can be a number, another record, or a `table_of` records, which grows.
- A `kernel` is a plain Python function that numba compiles. It reads and writes those fields by name.
- Python sees the same memory through `State` and `at`, and can call most kernels too, slowly.
- A kernel leaves what is rare to an `outside` function, which runs in Python.

A kernel checks no index, and what `rows` gave is void once its table has grown. Set `NUMBA_DISABLE_JIT=1` to run
kernels as Python, where indexes are checked and a debugger works.
"""

from qhat_core.tables.access import address_of, at, copy_record, move, part, rows, rows_at, size_of, zero
from qhat_core.tables.declaring import Row, Rows, record, span_of, table_of
from qhat_core.tables.kernels import ENTRIES, entry, kernel, outside
from qhat_core.tables.memory import State, append, array, clear, fill, reserve, resize

__all__ = [
    "ENTRIES",
    "Row",
    "Rows",
    "State",
    "address_of",
    "append",
    "array",
    "at",
    "clear",
    "copy_record",
    "entry",
    "fill",
    "kernel",
    "move",
    "outside",
    "part",
    "record",
    "reserve",
    "resize",
    "rows",
    "rows_at",
    "size_of",
    "span_of",
    "table_of",
    "zero",
]
