"""The file that holds a saved estimator. ``doc/shipping.rst`` gives its format."""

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

from treelearn._base import STATE_VERSION, TreeEstimator
from treelearn._data.errors import InputError, show
from treelearn._storage.checks import check_estimator, check_packing
from treelearn._storage.values import Reader, Writer

_MAGIC = b"\x89treelearn\r\n"
# The magic, the version, and the bytes of JSON and of arrays. A CRC-32 of all ends the file.
_HEAD, _CHECKSUM = struct.Struct("<12sIQQ"), struct.Struct("<I")
MAX_JSON_BYTES, MAX_FILE_BYTES = 1 << 30, 1 << 36
# What a sound file never raises, and a malformed one may.
_SYMPTOMS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator to a file that holds data and no code.

    The file is replaced whole or not at all. Every later release of treelearn will open it.

    Parameters
    ----------
    model : estimator
        Any of treelearn's, fitted or not. One that holds a function, or an object of another
        library, is refused.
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
    if not isinstance(model, TreeEstimator):
        raise InputError(f"save takes one of treelearn's estimators. Got {show(model)} instead.")
    writer = Writer()
    text = json.dumps(writer.write(model, "the model"), separators=(",", ":")).encode()
    _check_size(len(text), writer.n_bytes, "The model")
    head = _HEAD.pack(_MAGIC, STATE_VERSION, len(text), writer.n_bytes)
    arrays = [each.reshape(-1).view(np.uint8).data for each in writer.arrays]
    parts: list[Any] = [head, text, *arrays]
    target = Path(path).resolve()
    draft, checksum = target.with_name(f".{secrets.token_hex(8)}.partial"), 0
    try:
        with draft.open("xb") as file:
            for part in parts:
                file.write(part)
                checksum = zlib.crc32(part, checksum)
            file.write(_CHECKSUM.pack(checksum))
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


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
        head = file.read(_HEAD.size)
        n_text, n_arrays = _read_head(head, os.fstat(file.fileno()).st_size, name)
        body, ending = memoryview(file.read(n_text + n_arrays)), file.read(_CHECKSUM.size)
    if ending != _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(head))):
        raise ValueError(f"{name} is corrupt: its checksum does not match.")
    try:
        reader = Reader(body[n_text:], partial(_restore, n_file_bytes=len(body)))
        model = reader.read(json.loads(bytes(body[:n_text])))
        if not isinstance(model, TreeEstimator):
            raise ValueError("it holds no estimator")
    except _SYMPTOMS as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{name} is not a valid treelearn model: {cause}") from error
    return model


def _read_head(head: bytes, n_bytes: int, name: str) -> tuple[int, int]:
    if not head or not _MAGIC.startswith(head[: len(_MAGIC)]):
        raise ValueError(f"{name} was not written by treelearn.save. A pickle needs pickle.load.")
    if len(head) < _HEAD.size:
        raise ValueError(f"{name} is truncated: it has only {len(head)} bytes.")
    _, version, n_text, n_arrays = _HEAD.unpack(head)
    if version > STATE_VERSION:
        raise ValueError(
            f"{name} is in format {version}, but this treelearn reads formats up to "
            f"{STATE_VERSION}. Upgrade treelearn."
        )
    _check_size(n_text, n_arrays, name)
    if n_bytes != (n_due := _HEAD.size + n_text + n_arrays + _CHECKSUM.size):
        state = "truncated" if n_bytes < n_due else "corrupt"
        raise ValueError(f"{name} is {state}: it has {n_bytes:,} bytes in place of {n_due:,}.")
    return n_text, n_arrays


def _check_size(n_text: int, n_arrays: int, owner: str) -> None:
    if n_text > MAX_JSON_BYTES or n_text + n_arrays > MAX_FILE_BYTES:
        raise ValueError(
            f"{owner} is too large: {n_text:,} bytes of text and {n_arrays:,} of arrays. The "
            f"limits are {MAX_JSON_BYTES >> 30} GiB of text and {MAX_FILE_BYTES >> 30} GiB in all."
        )


def _restore(cls: Any, state: dict[str, Any], n_file_bytes: int) -> Any:
    for name in state["attributes"]:
        if hasattr(cls, name) or name in ("_model", "_labels"):
            raise ValueError(f"{cls.__name__} cannot be given the attribute {show(name)}")
    check_packing(state["model"], n_file_bytes)
    estimator = cls.__new__(cls)
    estimator.__setstate__(state)
    check_estimator(estimator)
    return estimator
