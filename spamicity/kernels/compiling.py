"""Compile functions with numba, and cache them on disk until their sources change."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., object])

_find_imports = re.compile(rb"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE).findall


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, cache it on disk, and run it without the GIL.

    Indexes are not checked, unless the variable NUMBA_BOUNDSCHECK is 1.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _Cache(function)  # type: ignore[attr-defined]
    return cast(_Function, compiled)


def step(function: _Function) -> _Function:
    """Mark a function as a part of a kernel that makes no array.

    It is inlined and counts no references, which in an inner loop would cost more than the work.
    """
    inlined = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
    return inlined(function)


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """Do nothing, as numba refuses to make a cache when it has no right to write anywhere."""


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator]  # noqa: RUF012


class _IndexFile(caching.IndexDataCacheFile):
    def _load_index(self) -> object:
        """Treat an index as empty if it names a class that an upgrade has taken away."""
        try:
            return super()._load_index()  # type: ignore[no-untyped-call]
        except (AttributeError, ImportError):
            return {}


class _Cache(caching.FunctionCache):
    """A disk cache that works on a read-only disk, and knows every source of its kernel.

    A kernel holds steps and constants from other files, but numba watches only the kernel's own.
    """

    _impl_class = _CacheImpl

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        name = self._impl.filename_base + ("-checked" if checks_bounds else "")
        digest = _digest_of_sources(function.__module__)
        installed = Path(function.__code__.co_filename).with_name("__pycache__")
        # On a read-only installation numba writes elsewhere, and would overlook what is installed.
        self._indexes = [
            _IndexFile(folder, name, digest)  # type: ignore[no-untyped-call]
            for folder in (self.cache_path, str(installed))
        ]
        self._cache_file = self._indexes[0]

    def load_overload(self, signature: object, context: Any) -> object:
        """Load a kernel without preparing numba's compiler, which imports SciPy and takes long."""
        rtsys.initialize(context)
        key = self._index_key(signature, context.codegen())  # type: ignore[no-untyped-call]
        for index in self._indexes:
            with suppress(OSError):
                stored = index.load(key)  # type: ignore[no-untyped-call]
                if stored is not None:
                    return self._impl.rebuild(context, stored)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # The disk is read-only or full, and the kernel works all the same.
            super().save_overload(signature, compiled)  # type: ignore[no-untyped-call]


@cache
def _digest_of_sources(module: str) -> str:
    """Hash a module's file and the project's files that it imports from, however indirectly."""
    packages = {"spamicity", module.partition(".")[0]}
    sources = {module: _read(inspect.getfile(sys.modules[module]))}
    waiting = list(_imported_names(sources[module]))
    while waiting:
        name = waiting.pop()
        if name not in sources and name.partition(".")[0] in packages:
            sources[name] = _source_of(name)
            waiting.extend(_imported_names(sources[name]))
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _source_of(module: str) -> bytes:
    """Read a module from disk. Going by those now loaded would give each command its own digest."""
    package, *parts = module.split(".")
    place = Path(next(iter(sys.modules[package].__path__)), *parts)
    files = place.with_suffix(".py"), place / "__init__.py"
    return next((_read(file) for file in files if file.is_file()), b"")


def _imported_names(source: bytes) -> Iterator[str]:
    """Give `a` and `a.b` for each `from a import b`, since `b` may be a module too."""
    for module, names in _find_imports(source):
        yield module.decode()
        for name in re.findall(rb"\w+", names):
            yield f"{module.decode()}.{name.decode()}"


@cache
def _read(path: str | Path) -> bytes:
    return Path(path).read_bytes()
