"""The model file: named arrays in a NumPy archive, with a format version and no pickle."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duologue.core.errors import InputError
from duologue.core.files import StrPath, write_atomically

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2 << 30  # An i-vector model of the published size takes 64 MB.

_ARCHIVE_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    RuntimeError,
    MemoryError,
    zlib.error,
    zipfile.BadZipFile,
)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """The content of a model file; `digest` is its SHA-256."""

    path: Path
    method: str
    digest: str
    arrays: dict[str, np.ndarray]


def get_shipped_model_path(method: str) -> Path:
    """Return the path of the model that the package includes for `method`."""
    return Path(__file__).with_name("models") / f"{method}.npz"


def read_archive(
    path: StrPath, kind: str, max_version: int, hint: str
) -> tuple[dict[str, np.ndarray], str]:
    """Return the arrays of a versioned `.npz` archive, without `format`, and its SHA-256.

    Args:
        path: The archive.
        kind: What error messages call the file, such as `model`.
        max_version: The newest supported format version.
        hint: The hint of errors about the file's content.

    Raises:
        InputError: The file is unreadable, too large, damaged or of a newer format.
    """
    try:
        content = Path(path).read_bytes()
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            entries = archive.zip.infolist() if archive.zip else []
            if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
                cause = f"unpacks to over 2 GiB, the limit for a {kind}"
                raise InputError(cause, path=path, hint=hint)
            arrays = {name: np.asarray(archive[name]) for name in archive}
        version = int(arrays.pop("format"))
    except InputError:
        raise
    except OSError as error:
        cause = f"cannot read it ({error.strerror})"
        raise InputError(cause, path=path, hint="check the path") from None
    except _ARCHIVE_ERRORS:
        raise InputError(f"damaged, or not a duologue {kind}", path=path, hint=hint) from None
    if "method" in arrays and kind != "model":
        raise InputError(f"a model, not a duologue {kind}", path=path, hint=hint)
    if version > max_version:
        cause = f"{kind} of format {version}, newer than the supported format {max_version}"
        raise InputError(cause, path=path, hint="upgrade duologue")
    if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
        raise InputError(f"damaged {kind}, with numbers that are not finite", path=path, hint=hint)
    return arrays, hashlib.sha256(content).hexdigest()


def read_model(path: StrPath) -> ModelFile:
    """Read the model file `path`, or raise `InputError`."""
    hint = "copy it again, or make one with `duologue train`"
    arrays, digest = read_archive(path, "model", FORMAT_VERSION, hint)
    if "method" not in arrays:
        raise InputError("not a duologue model", path=path, hint=hint)
    return ModelFile(Path(path), str(arrays.pop("method")), digest, arrays)


def write_model(path: StrPath, method: str, arrays: dict[str, np.ndarray]) -> None:
    """Write `arrays` atomically as a model file of `method`."""
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, format=FORMAT_VERSION, method=method, **arrays)
