"""A model as two files, a JSON manifest and flat arrays. Reading them runs no code."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from dataclasses import dataclass, fields
from datetime import UTC
from typing import Any

import numpy as np
from pydantic import ValidationError

from spamicity.errors import BadModel
from spamicity.limits import MAX_MODEL_BYTES
from spamicity.model import FORMAT_VERSION, Manifest, Model
from spamicity.model.drift import checked_reference
from spamicity.model.forest import Forest
from spamicity.model.ranges import Ranges
from spamicity.model.terms import TermWeights

MAX_MANIFEST_BYTES = 20_000_000
VERSION_TIME_FORMAT = "%Y%m%d-%H%M%S"

is_version = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{8}").fullmatch

_REFERENCE = "reference."
_TERMS = "terms."
_NOT_ARRAYS = (ValueError, OSError, EOFError, MemoryError, RuntimeError, zlib.error)


@dataclass(frozen=True)
class Artifact:
    manifest: bytes
    arrays: bytes


def pack(model: Model) -> Artifact:
    """Write a model as two files, and give it its version and checksum."""
    buffer = io.BytesIO()
    arrays: dict[str, Any] = model.forest.arrays()
    arrays |= {_REFERENCE + name: array for name, array in model.reference.items()}
    if model.term_weights:
        arrays |= {_TERMS + name: array for name, array in model.term_weights.arrays().items()}
    np.savez_compressed(buffer, **arrays)
    stored = model.manifest.model_dump(mode="json")
    created_at = model.manifest.created_at.astimezone(UTC)
    digest = checksum(stored, buffer.getvalue())
    stored["version"] = f"{created_at:{VERSION_TIME_FORMAT}}-{digest[:8]}"
    stored["checksum"] = checksum(stored, buffer.getvalue())
    return Artifact(json.dumps(stored, indent=1).encode() + b"\n", buffer.getvalue())


def unpack(artifact: Artifact) -> Model:
    """Raise BadModel unless the files are whole, belong together and are safe to score with."""
    stored = _stored_fields(artifact.manifest)
    if stored.get("checksum") != checksum(stored, artifact.arrays):
        raise BadModel("its checksum does not match, so it is corrupt or half copied")
    arrays = _read_arrays(artifact.arrays)
    of_terms = _with_prefix(_TERMS, arrays)
    try:
        forest = Forest(**{field.name: arrays.pop(field.name) for field in fields(Forest)})
        term_weights = TermWeights.from_arrays(of_terms) if of_terms else None
    except KeyError as error:
        raise BadModel(f"it lacks the array {error}") from None
    model = Model(_validated(stored), forest, _with_prefix(_REFERENCE, arrays), term_weights)
    checked_reference(model)
    Ranges.of(model)
    return model


def read_manifest(content: bytes) -> Manifest:
    """Read the manifest alone, for listings. Only `unpack` can verify it."""
    return _validated(_stored_fields(content))


def checksum(stored: dict[str, Any], arrays: bytes) -> str:
    """Hash the arrays and the fields as they are stored, so that a release can add fields."""
    covered = {name: value for name, value in stored.items() if name != "checksum"}
    digest = hashlib.sha256(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode())
    digest.update(arrays)
    return digest.hexdigest()


def _with_prefix(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _stored_fields(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_MANIFEST_BYTES:
        raise BadModel(f"its manifest is larger than the limit of {MAX_MANIFEST_BYTES:,} bytes")
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError):
        raise BadModel("its manifest is not JSON, so it is corrupt or half copied") from None
    if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
        raise BadModel("its manifest has no format version")
    if stored["format_version"] > FORMAT_VERSION:
        raise BadModel(
            f"it has format {stored['format_version']}, which needs a newer Spamicity "
            f"than this one (format {FORMAT_VERSION})"
        )
    return stored


def _validated(stored: dict[str, Any]) -> Manifest:
    try:
        return Manifest.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise BadModel(f"its manifest has a bad {place} ({first['msg']})") from None


def _read_arrays(content: bytes) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise BadModel(f"its arrays are larger than the limit of {MAX_MODEL_BYTES:,} bytes")
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in archive.namelist()
            }
    except (zipfile.BadZipFile, *_NOT_ARRAYS) as error:
        raise BadModel(f"its arrays cannot be read ({error})") from None
