"""Tables in Parquet."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from qhat.reading.plain import plain
from qhat_core import limits
from qhat_core.errors import SetupError, needs_extra

_GROUP_BYTES = 1 << 30


def library(file: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise SetupError(needs_extra(f"{file} is Parquet, which", "parquet")) from None
    return pyarrow


def write(path: str, kinds: Mapping[str, type], batches: Iterable[list[list[Any]]]) -> None:
    pyarrow = library(path)
    types = {bool: pyarrow.bool_(), float: pyarrow.float64(), str: pyarrow.string()}
    schema = pyarrow.schema([(key, types.get(kind, pyarrow.timestamp("us", "UTC"))) for key, kind in kinds.items()])
    with open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_table(pyarrow.table(list(zip(*batch, strict=True)), schema=schema))


def cells(column: Any) -> Any:
    """A column of Arrow as plain data."""
    import pyarrow

    numeric = pyarrow.types.is_floating(column.type) or pyarrow.types.is_integer(column.type)
    try:
        if numeric or column.type == pyarrow.string():
            return column.to_pylist()
        return plain(column.to_pylist(maps_as_pydicts="lossy"))
    except (OverflowError, ValueError):
        return [_cell(each) for each in column]


def _cell(scalar: Any) -> Any:
    """What Python cannot hold, such as an infinite timestamp, becomes a value that is refused only if it is used."""
    try:
        return plain(scalar.as_py(maps_as_pydicts="lossy"))
    except (OverflowError, ValueError):
        return {"unreadable": str(scalar.type)}


def rows(data: IO[bytes], file: str) -> Iterator[Any]:
    """The headings, and then the cells of each row."""
    pyarrow = library(file)
    if not data.seekable():
        raise SetupError("Parquet cannot be read from a pipe; give the file's name")
    try:
        table = pyarrow.parquet.ParquetFile(data)
        groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
        for group in groups:
            if group.total_byte_size > min(_GROUP_BYTES, (group.num_rows + 1) * limits.EVENT_BYTES):
                raise SetupError(f"{file} has a row group past the limit of 1 GiB in all, or 4 MiB a row")
        yield table.schema_arrow.names
        widest = max((group.total_byte_size // (group.num_rows + 1) for group in groups), default=0)
        for batch in table.iter_batches(max(16, min(2000, (1 << 20) // (widest + 1)))):
            yield from zip(*map(cells, batch.columns), strict=True)
    except pyarrow.ArrowException as error:
        raise SetupError(f"{file} is a damaged Parquet file: {error}") from None
