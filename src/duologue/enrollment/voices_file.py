"""The voices file: each enrolled recording's name, role, speech and voiceprint."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from duologue.core.errors import InputError
from duologue.core.files import StrPath, write_atomically
from duologue.core.types import Role, Seconds
from duologue.diarization.model_file import read_archive, read_model
from duologue.features.mel import Floats

FORMAT_VERSION = 1
_HEADER_BYTES = 2048  # Includes the archive's third entry, `names`.


class EnrollmentSample(NamedTuple):
    """One enrolled recording: `seconds` of `speech` as Ogg Opus, and its unit-length voiceprint."""

    name: str
    role: Role
    seconds: Seconds
    speech: bytes
    voiceprint: Floats


class VoicesFile(NamedTuple):
    """The samples of a voices file, and the digest of the model that computed the voiceprints."""

    samples: list[EnrollmentSample]
    model_digest: str


def _is_model_file(path: StrPath) -> bool:
    with suppress(InputError):
        return bool(read_model(path))
    return False


def read_voices_file(path: StrPath) -> VoicesFile:
    """Read `path`; raise `InputError` if it is unreadable, damaged or of a newer format."""
    hint = "restore it from a backup, or enroll the voices into a new file"
    try:
        arrays, _ = read_archive(path, "voices file", FORMAT_VERSION, hint)
    except InputError:
        if not _is_model_file(path):  # A model's format version would suggest an upgrade.
            raise
        arrays = {}
    with suppress(KeyError, ValueError, TypeError, IndexError):
        names, roles, seconds, ends = (
            arrays[key].tolist() for key in ("names", "roles", "seconds", "ends")
        )
        byte_ranges = zip([0, *ends], ends, strict=False)
        speech = [arrays["speech"][start:end].tobytes() for start, end in byte_ranges]
        rows = zip(names, roles, seconds, speech, arrays["voiceprints"], strict=True)
        if set(roles) <= set(get_args(Role)):
            return VoicesFile([EnrollmentSample(*row) for row in rows], str(arrays["model"]))
    raise InputError("damaged, or not a duologue voices file", path=path, hint=hint)


def write_voices_file(
    path: StrPath, samples: Sequence[EnrollmentSample], model_digest: str
) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    with write_atomically(path, private=True) as file:
        np.savez(
            file,
            allow_pickle=False,
            format=FORMAT_VERSION,
            model=model_digest,
            names=np.array([sample.name for sample in samples], str),
            roles=np.array([sample.role for sample in samples], str),
            seconds=np.array([sample.seconds for sample in samples]),
            voiceprints=np.array([sample.voiceprint for sample in samples], np.float32),
            speech=np.frombuffer(b"".join(sample.speech for sample in samples), np.uint8),
            ends=np.cumsum([len(sample.speech) for sample in samples], dtype=np.int64),
        )


def remove_partial_voices_files(path: StrPath) -> None:
    """Delete the temporary voices files that release 0.1.0 left in `path`'s directory.

    `write_atomically` deletes those of later releases, whose names identify their target.
    """
    for partial_path in Path(path).resolve().parent.glob(f".duologue-{'?' * 16}.part"):
        # A file that cannot be opened belongs to another user.
        with suppress(FileNotFoundError, PermissionError):
            with partial_path.open("rb") as file:
                header = file.read(_HEADER_BYTES)
            if header.startswith(b"PK") and b"model.npy" in header and b"names.npy" in header:
                partial_path.unlink()
