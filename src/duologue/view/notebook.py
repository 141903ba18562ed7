"""The editor as the notebook representation of a `Call`."""

import html
from contextlib import suppress
from pathlib import Path

from duologue.audio import Legs, open_audio
from duologue.calls.call import Call
from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import DuologueError
from duologue.core.types import DURATION_TOLERANCE_SECONDS
from duologue.view.content import LabeledResult
from duologue.view.page import render_page
from duologue.view.waveform import Waveform, compute_waveform

MAX_EMBEDDED_SECONDS = 1800  # 7 MB in the notebook file.
FRAME_HEIGHT_PIXELS = 560


def render_notebook_html(call: Call) -> str:
    """Return an iframe with the call's timeline, transcript and player.

    The player is omitted if the call has no local audio file, is longer than
    MAX_EMBEDDED_SECONDS, or has redactions, which the original audio would reveal.
    """
    results = [LabeledResult(call.recording, call, call.turns)]
    page = render_page(call.recording, results, _load_waveform(call))
    style = f"width: 100%; height: {FRAME_HEIGHT_PIXELS}px; border: 0; border-radius: 12px"
    return f'<iframe title="duologue" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _load_waveform(call: Call) -> Waveform:
    paths = [Path(location) for location in call.audio.locations] if call.audio else []
    if paths and all(path.is_file() for path in paths):
        raw = call.provenance.get("options", {}).get("raw")
        is_embedded = call.duration <= MAX_EMBEDDED_SECONDS and not call.redactions
        with suppress(DuologueError), collect_warnings():
            recording = open_audio(Legs(*paths) if len(paths) == 2 else paths[0], raw=raw)
            waveform = compute_waveform(recording, encode_mp3=is_embedded)
            if abs(waveform.duration - call.duration) <= DURATION_TOLERANCE_SECONDS:
                return waveform
    return Waveform(call.duration, b"", None)
