"""Hashes of all the code that a function or a class can reach, for the cache's keys.

They follow import statements, so no list of files is kept that could go stale.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.util
import inspect
import secrets
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from pneumojax.core.hashing import file_hash

PACKAGE = "pneumojax"
_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}
_FIRST_SEEN: dict[Path, str] = {}
_TOKENS: dict[object, tuple[str, list[object]]] = {}


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


@functools.cache
def of_module(module: str) -> str:
    """Of one of our modules, and of all of ours that it imports, directly or not."""
    return _hash(*sorted(_our_digest(file) for file in _reachable([module], module).values()))


def of_class(kind: type) -> str:
    """The same for a class, which may be a user's. Call it when that is registered.

    A user's files say what runs only if none has changed since this process first saw it. If one
    has, or the class has no file, as in a notebook, it matches only itself, in this process, until
    a module is reloaded.
    """
    home = kind.__module__
    if is_ours(home):
        return _hash(kind.__qualname__, of_module(home))
    files = _reachable([base.__module__ for base in kind.__mro__], home)
    digests = {file: file_hash(file) for file in files.values()}
    unchanged = [_FIRST_SEEN.setdefault(file, found) == found for file, found in digests.items()]
    key = _hash(kind.__qualname__, *sorted(digests.values()))
    if all(unchanged) and home in files:
        return key
    # A reload gives a module a new spec. The specs are kept so that their ids stay their own.
    specs: list[object] = [getattr(sys.modules.get(name), "__spec__", None) for name in files]
    return _TOKENS.setdefault((kind, key, *map(id, specs)), (secrets.token_hex(), specs))[0]


def _hash(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


_our_digest = functools.cache(file_hash)


def _reachable(start: Iterable[str], home: str) -> dict[str, Path]:
    """The file of each module that these import, directly or not.

    From our own modules, only ours are followed: the keys name the libraries' versions. From a
    user's, another installed package counts by the files that are imported from it.
    """
    files, done, waiting = {}, {PACKAGE}, list(start)
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in done or (top in sys.stdlib_module_names and name != home):
            continue
        done.add(name)
        if file := _file_of(name):
            files[name] = file
        if is_ours(name):
            waiting += _our_imports(name, file)
        elif top == home.partition(".")[0] or not (file and _is_installed(file)):
            waiting += [*_stated_imports(name, file), *_homes_of_globals(name)]
    return files


def _is_installed(file: Path) -> bool:
    return any(map(file.is_relative_to, _INSTALLED))


def _file_of(name: str) -> Path | None:
    origin = getattr(sys.modules.get(name), "__file__", None)
    if name not in sys.modules:  # A function may import it only when it runs.
        parent, _, last = name.rpartition(".")
        spec = importlib.machinery.PathFinder.find_spec(last, _folders(parent))
        origin = spec and spec.origin
    return Path(origin) if origin and Path(origin).is_file() else None


def _folders(package: str) -> list[str]:
    """Where a package's modules could be, found without importing it."""
    if package in sys.modules:
        return list(getattr(sys.modules[package], "__path__", ()))
    parent, _, last = package.rpartition(".")
    return [str(Path(folder, last)) for folder in _folders(parent)] if package else sys.path


def _homes_of_globals(name: str) -> Iterator[str]:
    for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
        if inspect.ismodule(value):
            yield value.__name__
        elif inspect.isfunction(value) or inspect.isclass(value):
            yield value.__module__ or name


@functools.cache
def _our_imports(name: str, file: Path | None) -> list[str]:
    return [found for found in _stated_imports(name, file) if is_ours(found)]


def _stated_imports(name: str, file: Path | None) -> Iterator[str]:
    if not (file and file.suffix == ".py"):
        return
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    with contextlib.suppress(SyntaxError):  # It is being edited, and counts by its bytes.
        for node in _statements(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Those that can run. `ast.walk` would visit every expression too, which takes far longer."""
    for child in ast.iter_child_nodes(node):
        for_types = isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case) and not for_types:
            yield child
            yield from _statements(child)
