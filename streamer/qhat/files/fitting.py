"""The field mapping, as it applies to one file."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from qhat.reading.mapping import Mapper
from qhat.reading.paths import names_in
from qhat.settings.loading import Settings
from qhat.settings.options import FileOptions, MappingOptions
from qhat_core.catalogue import OUTPUT_FIELDS


class Fitting:
    """`optional` is for a calibration file, which may be in the shape of the stream's messages or in qhat's own."""

    def __init__(self, settings: Settings, optional: bool) -> None:
        self.options, self.optional = settings.get(MappingOptions), optional
        self.models, self.decimal = settings.engine(), settings.get(FileOptions).decimal
        self.guessed = False  # whether qhat has chosen how to read the file
        # The first value of each column that must not vary, by its heading and by what it must not vary within.
        self.first: dict[tuple[str, str | None], Any] = {}

    def add(self, predictions: Mapping[str, str], labels: Mapping[str, str]) -> None:
        """Paths that were guessed, for the fields that have none."""
        self.guessed = True
        given = self.options.prediction_fields, self.options.label_fields
        self.options = replace(
            self.options, prediction_fields={**predictions, **given[0]}, label_fields={**labels, **given[1]}
        )

    def names(self) -> set[str]:
        """All that the mapping may look for among a table's headings."""
        tables = self.options.prediction_fields, self.options.label_fields, self.options.keep_fields
        return {name for table in tables for path in table.values() for name in (path, *names_in(path))}

    def for_table(self, headings: Collection[str]) -> Mapper:
        """A path that is exactly a heading means that column, whatever it would mean as an expression."""
        folded = {heading.casefold() for heading in headings}

        def quoted(paths: Mapping[str, str]) -> dict[str, str]:
            return {
                key: json.dumps(path) if path and path.casefold() in folded else path for key, path in paths.items()
            }

        options = self.options
        options = replace(
            options,
            prediction_fields=quoted(options.prediction_fields),
            label_fields=quoted(options.label_fields),
            keep_fields=quoted(options.keep_fields),
        )
        return Mapper(_within(options, folded, table=True) if self.optional else options, self.models)

    def for_log(self, keys: Collection[str]) -> Mapper:
        """`keys` are all those of its lines, which are needed only if the mapping is optional."""
        folded = {key.casefold() for key in keys}
        return Mapper(_within(self.options, folded, table=False) if self.optional else self.options, self.models)


def _within(options: MappingOptions, present: set[str], table: bool) -> MappingOptions:
    """Without the paths that name nothing in the file, so that their fields are read under their own names."""
    if options.preset and not table and not present & OUTPUT_FIELDS:
        return replace(options, label_fields=_fitting(options.label_fields, present))
    return replace(
        options,
        preset=None,
        prediction_fields=_fitting(options.prediction_fields, present),
        label_fields=_fitting(options.label_fields, present),
        keep_fields={},
    )


def _fitting(paths: Mapping[str, str], present: set[str]) -> dict[str, str]:
    def fits(path: str) -> bool:
        """The first name of a path must be there; the rest may lie within it."""
        names = {name.casefold() for name in names_in(path)} - {"_value", "_row", "_index"}
        outer = path.partition(".")[0].casefold()
        return not names or (outer in present if outer in names else bool(names & present))

    return dict(paths) if "rows" in paths and fits(paths["rows"]) else {k: p for k, p in paths.items() if fits(p)}
