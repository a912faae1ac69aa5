"""Immutable model versions, and a pointer to the current one.

A version's manifest is written after its arrays, and the pointer after both, so a job that is
killed at any point leaves a valid registry. Reading never writes.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import msgspec

from spamicity.errors import BadModel, SpamicityError
from spamicity.limits import MAX_MODEL_BYTES
from spamicity.model import Manifest, Model
from spamicity.records.packed import Layout
from spamicity.registry import artifact
from spamicity.registry.pointer import Pointer
from spamicity.registry.storage import TooLarge, storage_at

_POINTER = "pointer.json"
_MAX_JSON_BYTES = artifact.MAX_MANIFEST_BYTES

Choice = Callable[[Pointer], Iterable[str]]
"""Picks versions, given the pointer. It is called again if another job changes the pointer."""

_is_layout_id = re.compile(r"[0-9a-f]{16}").fullmatch


class Superseded(SpamicityError):
    """Another job changed the current model first."""


class Registry:
    """A folder or an s3:// prefix. Every call reads it afresh, and may block."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        self._storage = storage_at(self.location)

    def pointer(self) -> Pointer:
        """Read the pointer, which is cheap to repeat. A new registry has an empty one."""
        return self._parse_pointer(self._storage.poll(_POINTER, _MAX_JSON_BYTES))

    def load(self, version: str | None = None) -> Model:
        """Load a model, by default the current one. Only BadModel puts the blame on the model."""
        version = version or self._promoted()[0]
        try:
            manifest = self._read(version, "manifest.json", _MAX_JSON_BYTES)
            arrays = self._read(version, "arrays.npz", MAX_MODEL_BYTES)
            model = artifact.unpack(artifact.Artifact(manifest, arrays))
            if model.manifest.version != version:
                raise BadModel(f"its files are those of {model.manifest.version}")
        except (BadModel, TooLarge) as error:
            self._require_models()
            raise BadModel(
                f"cannot load model {version}: {error}; "
                "copy it again, or choose another from `spamicity models list`"
            ) from None
        return model

    def load_last_good(self) -> tuple[Model, list[str]]:
        """Load the current model or the nearest good one before it, with any errors on the way."""
        model, errors = self.first_good(self._promoted())
        if model is None:
            raise BadModel(f"no promoted model is good: {errors[0]}")
        return model, errors

    def versions(self) -> list[str]:
        """List every version's name, whole or not, oldest first."""
        return sorted(filter(artifact.is_version, self._storage.names("versions")))

    def manifests(self) -> list[Manifest]:
        """List the manifests that can be read, oldest first. Checksums are not verified."""
        manifests = filter(None, map(self.manifest, self.versions()))
        return sorted(manifests, key=lambda manifest: manifest.created_at.timestamp())

    def manifest(self, version: str) -> Manifest | None:
        """Read a version's manifest without verifying it, or return None if that fails."""
        with suppress(BadModel, TooLarge):
            manifest = artifact.read_manifest(self._read(version, "manifest.json", _MAX_JSON_BYTES))
            return manifest if manifest.version == version else None
        return None

    def first_good(self, versions: Iterable[str]) -> tuple[Model | None, list[str]]:
        """Load the first good one of these models, and say what is wrong with those before it."""
        errors: list[str] = []
        for version in versions:
            try:
                return self.load(version), errors
            except BadModel as error:
                errors.append(str(error))
        return None, errors

    def store(self, model: Model) -> Model:
        """Add a version without putting it to use, and return it as it will be loaded."""
        files = artifact.pack(model)
        stored = artifact.unpack(files)
        folder = f"versions/{stored.manifest.version}"
        self._storage.write(f"{folder}/arrays.npz", files.arrays)
        self._storage.write(f"{folder}/manifest.json", files.manifest)
        return stored

    def publish(self, model: Model, *, promote: bool = False) -> Model:
        """Store a model. It becomes current if asked, or if there is no current model."""
        stored = self.store(model)
        with suppress(Superseded):
            self.promote(stored.manifest.version, since=None if promote else Pointer())
        return stored

    def promote(
        self, version: str, *, since: Pointer | None = None, best: str | None = None
    ) -> Pointer:
        """Make a good model current. With `since`, raise Superseded unless its model still is.

        `best` is for the gate, which names the standard for its next run.
        """
        self._require_models()

        def edit(pointer: Pointer) -> Pointer:
            if since is not None and pointer.current != since.current:
                raise Superseded(f"another job made {pointer.current} current meanwhile")
            self._usable(version, pointer)
            return pointer.promoting(version, best)

        return self._update(edit)

    def rollback(self, choices: Choice = attrgetter("previous")) -> Pointer:
        """Return to the first good model among these of the previous ones."""
        self._promoted()

        def edit(pointer: Pointer) -> Pointer:
            target, _ = self.first_good(choices(pointer))
            if target is None:
                raise SpamicityError(
                    "there is no good earlier model to roll back to: "
                    "choose one from `spamicity models list` and promote it"
                )
            return pointer.rolling_back_to(target.manifest.version)

        return self._update(edit)

    def set_shadow(self, version: str | None) -> Pointer:
        """Have services score a good model beside the current one; None stops that."""
        self._promoted()

        def edit(pointer: Pointer) -> Pointer:
            if version is not None:
                self._usable(version, pointer)
            return pointer.shadowing(version)

        return self._update(edit)

    def delete(self, choose: Choice) -> list[str]:
        """Delete the chosen versions while no other job can put them to use, and return them."""
        self._require_models()

        def remove(versions: Iterable[str]) -> None:
            for version in versions:
                self._storage.remove(f"versions/{version}")

        def edit(pointer: Pointer) -> Pointer:
            chosen = tuple(choose(pointer))
            if self._storage.locks:
                remove(chosen)  # On a full disk, this makes room for the new pointer.
            return pointer.pruning(chosen)

        # Without a lock they are marked first, or another job could promote one in between.
        marked = self._update(edit).pruned
        remove(marked)
        return list(marked)

    def check_writable(self) -> None:
        """Raise SpamicityError now if storing a model would fail later."""
        self.pointer()
        self._storage.check_writable()

    def save_layout(self, layout: Layout) -> None:
        """Store a layout if it is new. Producers of a known layout need no write access."""
        if self.load_layout(layout.id) is None:
            self._storage.write(f"layouts/{layout.id}.json", msgspec.json.encode(layout))

    def layout_ids(self) -> set[str]:
        names = (name.removesuffix(".json") for name in self._storage.names("layouts"))
        return set(filter(_is_layout_id, names))

    def load_layout(self, layout_id: str) -> Layout | None:
        """Load the layout with this id, which may be any text, or return None."""
        if not _is_layout_id(layout_id):
            return None
        with suppress(msgspec.DecodeError, UnicodeError, TooLarge):
            content = self._storage.read(f"layouts/{layout_id}.json", _MAX_JSON_BYTES)
            layout = msgspec.json.decode(content or b"", type=Layout)
            return layout if layout.id == layout_id else None
        return None

    def _promoted(self) -> tuple[str, ...]:
        promoted = self.pointer().promoted
        if not promoted:
            raise SpamicityError(
                f"the registry {self.location} has no current model: "
                "check its location, or make one with `spamicity train`"
            )
        return promoted

    def _require_models(self) -> None:
        """Blame the registry, and no model, if it is not there at all, as on a lost mount."""
        if not self.versions():
            self._promoted()

    def _read(self, version: str, name: str, max_bytes: int) -> bytes:
        if not artifact.is_version(version):
            raise BadModel("that is not a version's name")
        content = self._storage.read(f"versions/{version}/{name}", max_bytes)
        if content is None:
            raise BadModel(f"{self.location} has no {name} for it")
        return content

    def _usable(self, version: str, pointer: Pointer) -> Model:
        if version in pointer.pruned:
            raise SpamicityError(f"model {version} was pruned: see `spamicity models list`")
        return self.load(version)

    def _update(self, edit: Callable[[Pointer], Pointer]) -> Pointer:
        edited = Pointer()

        def edit_content(content: bytes | None) -> bytes:
            nonlocal edited
            edited = edit(self._parse_pointer(content))
            return msgspec.json.format(msgspec.json.encode(edited), indent=1) + b"\n"

        self._storage.update(_POINTER, edit_content)
        return edited

    def _parse_pointer(self, content: bytes | None) -> Pointer:
        try:
            return Pointer() if content is None else msgspec.json.decode(content, type=Pointer)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise SpamicityError(
                f"{_POINTER} in {self.location} is corrupt ({error}): "
                "restore it, or delete it and run `spamicity models promote VERSION`"
            ) from None
