"""Write and read the file that holds a saved estimator. ``doc/format.rst`` specifies it."""

import functools
import json
import os
import secrets
import shutil
import struct
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from treelearn._base import ATTRIBUTE_OF_KEY, STATE_VERSION, TreeEstimator
from treelearn._data.errors import InputError, show
from treelearn._model.fitted import unwrap
from treelearn._model.pipelines.conversion import find_pipeline
from treelearn._model.pipelines.frozen import FrozenPipeline, freeze
from treelearn._storage.checks import check_estimator, check_packing
from treelearn._storage.values import Reader, Writer

_MAGIC = b"\x89treelearn\r\n"
# The header holds the magic bytes, the version, and the sizes in bytes of the JSON and the arrays.
# The file ends with the CRC-32 of everything before it.
_HEADER, _CHECKSUM = struct.Struct("<12sIQQ"), struct.Struct("<I")
MAX_JSON_BYTES, MAX_FILE_BYTES = 1 << 30, 1 << 36
# Reading a malformed file may raise any of these, and reading a valid one raises none.
_READ_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator to a file that holds data and no code.

    An existing file is replaced whole or not at all, and a read-only one raises a
    ``PermissionError``. A pipe or a device is written to. Every later release will open the file.

    Parameters
    ----------
    model : estimator
        Any of treelearn's, fitted or not. One that holds a function, or an object of another
        library, is refused. scikit-learn's own splitters are the exception. A fitted search is
        saved as its best estimator. A fitted ``Pipeline``, or one of the wrappers that
        :ref:`pipelines` lists, is saved as a :class:`FrozenPipeline`.
    path : str or path
        By convention it ends in ``.treelearn``.

    Examples
    --------
    >>> import tempfile
    >>> from treelearn import CARTClassifier, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(CARTClassifier().fit([[0], [1]], ["no", "yes"]), f"{folder}/tree.treelearn")
    ...     load(f"{folder}/tree.treelearn").predict([[1]]).tolist()
    ['yes']
    """
    pipeline = find_pipeline(model, "save")
    model = freeze(pipeline) if pipeline else unwrap(model)[0]
    if not isinstance(model, TreeEstimator | FrozenPipeline):
        raise InputError(f"save takes one of treelearn's estimators. Got {show(model)} instead.")
    writer = Writer()
    text = json.dumps(writer.write(model, "the model"), separators=(",", ":")).encode()
    _check_size(len(text), writer.n_bytes, "The model")
    header = _HEADER.pack(_MAGIC, STATE_VERSION, len(text), writer.n_bytes)
    arrays = [each.reshape(-1).view(np.uint8).data for each in writer.arrays]
    parts: list[Any] = [header, text, *arrays]
    checksum = functools.reduce(lambda so_far, part: zlib.crc32(part, so_far), parts, 0)
    parts.append(_CHECKSUM.pack(checksum))
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.writelines(parts)
    else:
        _replace_file(path, parts)


def _replace_file(path: str | os.PathLike[str], parts: list[Any]) -> None:
    """Rename a temporary file over the target, so that a failed write leaves the old file whole."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        if target.exists():
            # Renaming needs only the right to write to the folder, so this tests the file's own.
            os.close(os.open(target, os.O_WRONLY))
        with temporary.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that :func:`save` wrote.

    It runs no code from the file, builds only treelearn's estimators, and checks every index and
    size. A file that is damaged, too large or from a newer release raises ``ValueError``.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        The estimator that was saved, or a :class:`FrozenPipeline` for a pipeline or a wrapper.

    Examples
    --------
    >>> import tempfile
    >>> from treelearn import CARTRegressor, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(CARTRegressor(max_depth=3), f"{folder}/tree.treelearn")
    ...     load(f"{folder}/tree.treelearn")
    CARTRegressor(max_depth=3)
    """
    name = repr(os.fspath(path))
    with Path(path).open("rb") as file:
        header = file.read(_HEADER.size)
        json_size, array_size = _read_header(header, os.fstat(file.fileno()).st_size, name)
        body, checksum = memoryview(file.read(json_size + array_size)), file.read(_CHECKSUM.size)
    if checksum != _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(header))):
        raise ValueError(f"{name} is corrupt: its checksum does not match.")
    try:
        reader = Reader(body[json_size:], partial(_restore, n_file_bytes=len(body)))
        model = reader.read(json.loads(bytes(body[:json_size])))
        if not isinstance(model, TreeEstimator | FrozenPipeline):
            raise ValueError("it holds no estimator")
    except _READ_ERRORS as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{name} is not a valid treelearn model: {cause}") from error
    return model


def _read_header(header: bytes, n_bytes: int, name: str) -> tuple[int, int]:
    """Check the header of a file of `n_bytes`, and return the sizes of its JSON and its arrays."""
    if not header or not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError(f"{name} was not written by treelearn.save. A pickle needs pickle.load.")
    if len(header) < _HEADER.size:
        raise ValueError(f"{name} is truncated: it has only {len(header)} bytes.")
    _, version, json_size, array_size = _HEADER.unpack(header)
    if version > STATE_VERSION:
        raise ValueError(
            f"{name} is in format {version}, but this treelearn reads formats up to "
            f"{STATE_VERSION}. Upgrade treelearn."
        )
    _check_size(json_size, array_size, name)
    if n_bytes != (expected := _HEADER.size + json_size + array_size + _CHECKSUM.size):
        state = "truncated" if n_bytes < expected else "corrupt"
        raise ValueError(f"{name} is {state}: it has {n_bytes:,} bytes in place of {expected:,}.")
    return json_size, array_size


def _check_size(json_size: int, array_size: int, owner: str) -> None:
    if json_size > MAX_JSON_BYTES or json_size + array_size > MAX_FILE_BYTES:
        raise ValueError(
            f"{owner} is too large: {json_size:,} bytes of text and {array_size:,} of arrays. The "
            f"limits are {MAX_JSON_BYTES >> 30} GiB of text and {MAX_FILE_BYTES >> 30} GiB in all."
        )


def _restore(cls: Any, state: dict[str, Any], n_file_bytes: int) -> Any:
    """Build an estimator from a state that cannot be trusted, and check it."""
    for key in state["attributes"]:
        # A file may not hide a method or a property, or set the model without its checks.
        name = ATTRIBUTE_OF_KEY.get(key, key)
        # This one property of a forest reads the stored attribute of its own name.
        is_hiding = hasattr(cls, name) and name != "oob_decision_function_"
        if is_hiding or name in ("_model", "_labels"):
            raise ValueError(f"{cls.__name__} cannot be given the attribute {show(name)}")
    check_packing(state["model"], n_file_bytes)
    estimator = cls.__new__(cls)
    estimator.__setstate__(state)
    check_estimator(estimator)
    return estimator
