"""Saving and loading parts. Each piece of the engine decides what its own parts hold.

A part is MessagePack, mostly a map. A later format may add parts, and keys to a map, so readers ignore what they do
not know and have a default for what is absent. Any other change needs a new VERSION, and a migration.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import Any, Final

import numpy as np
from librt.vecs import vec
from msgspec import msgpack

from qhat_core.errors import SetupError

VERSION: Final = 2
_CHUNK: Final = 4096  # bytes
Key = tuple[str, str, str, int]  # the kind of part, its model, its stratum and its chunk
Place = tuple[str, str]  # a kind and a stratum, within one model
encode: Final = msgpack.Encoder().encode
decode: Final = msgpack.Decoder().decode


def as_bytes(numbers: vec[float]) -> bytes:
    return np.asarray(numbers, "<f8").tobytes()


def doubles(data: bytes) -> vec[float]:
    return vec[float](np.frombuffer(data, "<f8").copy())


class Stored:
    """One model's parts, to load from."""

    def __init__(self) -> None:
        self.chunks: dict[Place, dict[int, bytes]] = {}
        self.respelt: dict[str, str] = {}  # the stored classes that the settings now spell otherwise

    def get(self, kind: str, stratum: str = "") -> Any:
        """None if there is no such part."""
        return decode(self.joined(kind, stratum)) if (kind, stratum) in self.chunks else None

    def get_map(self, kind: str, stratum: str) -> Any:
        """What `Saver.put_map` was given."""
        if (found := self.get(kind, stratum)) is not None:
            found |= {key: self.joined(kind, f"{stratum} {key}") for key in found.pop("arrays", ())}
        return found

    def joined(self, kind: str, stratum: str) -> bytes:
        return b"".join([chunk for _, chunk in sorted(self.chunks.get((kind, stratum), {}).items())])

    def put(self, kind: str, stratum: str, value: Any) -> None:
        self.chunks[kind, stratum] = {0: encode(value)}


def by_model(parts: Mapping[Key, bytes]) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for (kind, model, stratum, chunk), value in parts.items():
        found.setdefault(model, Stored()).chunks.setdefault((kind, stratum), {})[chunk] = value
    return found


class Saver:
    """Keeps `parts` equal to the engine's state, and tells what it had to change.

    Between `begin` and `end`, a model puts or keeps each of its parts. Those that it leaves out are deleted.
    """

    def __init__(self, parts: dict[Key, bytes]) -> None:
        self.parts = parts
        self.size = sum([len(part) for part in parts.values()])
        self._chunks = {
            model: {place: set(chunks) for place, chunks in stored.chunks.items()}
            for model, stored in by_model(parts).items()
        }
        self._versions: dict[str, dict[Place, Any]] = {}
        self._model, self._kept = "", set[Place]()
        self._changes: dict[Key, bytes | None] = {}

    def begin(self, model: str) -> None:
        self._model, self._kept = model, set()
        self._chunks.setdefault(model, {})
        self._versions.setdefault(model, {})

    def put(self, kind: str, stratum: str, value: Any) -> None:
        self.put_chunks(kind, stratum, range(1), {0: encode(value)})

    def put_map(self, kind: str, stratum: str, value: dict[str, Any]) -> None:
        """Those of its values that are long bytes are put as arrays."""
        arrays = [key for key, each in value.items() if isinstance(each, bytes) and len(each) > _CHUNK]
        for key in arrays:
            self.put_array(kind, f"{stratum} {key}", value.pop(key))
        self.put(kind, stratum, value | {"arrays": arrays} if arrays else value)

    def put_chunks(self, kind: str, stratum: str, live: range, changed: Mapping[int, bytes]) -> None:
        """A part that is cut into chunks, of which only those that have changed need be given."""
        self.keep(kind, stratum)
        chunks = self._chunks[self._model].setdefault((kind, stratum), set())
        for chunk in [each for each in chunks if each not in live]:
            chunks.remove(chunk)
            self._set((kind, self._model, stratum, chunk), None)
        for chunk, value in changed.items():
            chunks.add(chunk)
            self._set((kind, self._model, stratum, chunk), value)

    def put_array(self, kind: str, stratum: str, data: bytes) -> None:
        """A part of which little changes at a time."""
        chunks = {low // _CHUNK: data[low : low + _CHUNK] for low in range(0, len(data), _CHUNK)}
        self.put_chunks(kind, stratum, range(len(chunks)), chunks)

    def keep(self, kind: str, stratum: str) -> None:
        self._kept.add((kind, stratum))

    def last_version(self, kind: str, stratum: str, version: Any) -> Any:
        """Keep a part, and give the version that it had at the last save. If that is the same, it need not be put."""
        self.keep(kind, stratum)
        versions = self._versions[self._model]
        before, versions[kind, stratum] = versions.get((kind, stratum)), version
        return before

    def end(self) -> None:
        chunks, versions = self._chunks[self._model], self._versions[self._model]
        for kind, stratum in [place for place in chunks if place not in self._kept]:
            versions.pop((kind, stratum), None)
            for chunk in chunks.pop((kind, stratum)):
                self._set((kind, self._model, stratum, chunk), None)
        if not chunks:
            del self._chunks[self._model], self._versions[self._model]

    def take(self) -> dict[Key, bytes | None]:
        """The parts that have changed since the last call. None deletes a part."""
        changes, self._changes = self._changes, {}
        return changes

    def _set(self, key: Key, value: bytes | None) -> None:
        if value != (old := self.parts.get(key)):
            self.size += len(value or b"") - len(old or b"")
            self._changes[key] = value
            if value is None:
                del self.parts[key]
            else:
                self.parts[key] = value


def bundled(about: Any, save: Callable[[Saver], None]) -> bytes:
    """Some plain data, and the parts that `save` puts, as one value."""
    (saver := Saver({})).begin("")
    save(saver)
    return zlib.compress(encode((VERSION, about, list(saver.parts.items()))), 1)


def unbundled(data: bytes) -> tuple[Any, Stored]:
    version, about, parts = decode(zlib.decompress(data))
    if version > VERSION:
        raise SetupError(f"the calibration was written by a newer qhat, in format {version}")
    return about, by_model({tuple(key): value for key, value in parts}).get("", Stored())
