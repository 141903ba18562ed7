"""`Diarizer`: the pipeline from audio to a `Call`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, Unpack

from duologue import pipeline, transcripts
from duologue.audio import Recording, Source, open_audio
from duologue.calls.call import Call
from duologue.core.diagnostics import record_warnings
from duologue.core.files import StrPath, compute_file_digest
from duologue.core.result import AudioInfo
from duologue.core.types import Diarization, Redaction, Seconds
from duologue.diarization.methods import find_speakers
from duologue.formats.sidecars import find_sidecar
from duologue.pipeline.assembly import assemble_call, attach_warnings, round_times
from duologue.pipeline.external_turns import fit_to_audio, read_turns
from duologue.pipeline.gap_sounds import detect_gap_sounds
from duologue.pipeline.options import DEFAULT_LATENCY_SECONDS, OptionKeywords, Options
from duologue.pipeline.quality import SignalStatistics, warn_about_quality
from duologue.pipeline.resources import ResourceCache, Resources, load_resources

# A named tuple evaluates its annotations; this alias defers the import.
type _TranscriptGetter = Callable[[Diarization], transcripts.Transcript | None]


class _WordSource(NamedTuple):
    """A function that returns the transcript, and the digests of its inputs."""

    get_transcript: _TranscriptGetter
    digests: dict[str, str | None]


class Diarizer:
    """A diarization pipeline that is built once and may be called from many threads.

    The constructor loads the model, the enrolled voices, the cues and the recognizer. Later changes
    to their files do not affect this instance.

    Args:
        cache: Shares loaded files among instances. By default each instance has its own.
        **options: The fields of `Options`.

    Attributes:
        options: The validated options.
        resources: The loaded model, speaker gallery, cues and recognizer.

    Raises:
        UsageError: The options are invalid.
        InputError: A model, voices or cues file cannot be read.
    """

    def __init__(
        self, *, cache: ResourceCache | None = None, **options: Unpack[OptionKeywords]
    ) -> None:
        self.options = Options.from_keywords(options)
        self._cache = cache or ResourceCache()
        self.resources: Resources = load_resources(self.options, self._cache)

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        """Pickle the options only; the receiving process loads the files."""
        return partial(type(self), **self.options.get_keywords()), ()

    def with_options(self, **overrides: Unpack[OptionKeywords]) -> Self:
        """Return a diarizer with `overrides` applied, which shares this one's loaded files.

        An override of None unsets the option.
        """
        if not overrides:
            return self
        diarizer = object.__new__(type(self))
        diarizer.options = Options.from_keywords(self.options.get_keywords() | overrides)
        diarizer._cache = self._cache
        diarizer.resources = load_resources(diarizer.options, self._cache, self.resources)
        return diarizer

    def diarize(
        self,
        source: Source,
        *,
        recording: str | None = None,
        name: str | None = None,
        require_matching_id: bool = False,
        **overrides: Unpack[OptionKeywords],
    ) -> Call:
        """Determine who spoke when on one call, and which speaker is the customer.

        Args:
            source: A path, `-`, a binary file, `(samples, rate)`, `Legs` or a `Recording`.
            recording: The call's id; by default the stem of the file name.
            name: The file name of a source that has none.
            require_matching_id: Reject turns or a transcript with another id instead of warning.
            **overrides: Options for this call only.

        Raises:
            InputError: The audio, the turns or the transcript cannot be used.
            UsageError: The options are invalid.
        """
        diarizer = self.with_options(**overrides)
        with record_warnings() as warnings:
            audio = open_audio(source, raw=diarizer.options.raw, name=name)
            locations = tuple(map(str, audio.paths)) or ((name,) if name else ())
            recording = recording or Path(audio.name).stem
            call = diarizer._process(audio, recording, locations, require_matching_id)
        return attach_warnings(call, [*audio.warnings, *warnings])

    def open_stream(
        self,
        *,
        sample_rate: int | None = None,
        channel_count: int | None = None,
        latency: Seconds = DEFAULT_LATENCY_SECONDS,
        recording: str | None = None,
        name: str = "stream",
        open_recording: Callable[[], Recording] | None = None,
        **overrides: Unpack[OptionKeywords],
    ) -> pipeline.Stream:
        """Start diarizing a live call. Any number of streams may be open at once.

        Args:
            sample_rate: In Hz; by default that of the `raw` option, or 8000.
            channel_count: By default that of the `raw` option, or 1.
            latency: The maximum delay, in seconds of audio, between speech and its `segment` event.
            recording: The call's id; by default the stem of `name`.
            name: The stream's name in messages.
            open_recording: Returns the complete audio after its end, if the caller stores it. By
                default the stream keeps its audio in an unnamed temporary file.
            **overrides: Options for this call only. With `raw`, the packets are bytes.

        Raises:
            UsageError: The options are invalid or cannot be used on a stream.
            InputError: The sample rate or the channel count is outside the limits.
        """
        diarizer = self.with_options(**overrides)
        return pipeline.Stream(
            diarizer.resources,
            partial(diarizer.diarize, recording=recording),
            sample_rate=sample_rate,
            channel_count=channel_count,
            latency=latency,
            name=name,
            open_recording=open_recording,
        )

    def _process(
        self,
        audio: Recording,
        recording: str,
        locations: tuple[str, ...],
        require_matching_id: bool,
    ) -> Call:
        options, model, cache = self.options, self.resources.model, self._cache.sidecars
        sidecars = self._find_sidecars(recording, audio.name)
        # The transcript is parsed first, so that its errors are reported before audio is decoded.
        word_source = self._open_word_source(audio, recording, sidecars, require_matching_id)
        statistics = SignalStatistics(audio.channels)
        blocks = statistics.observe_blocks(audio.blocks())
        redactor = self.resources.redactor
        scan = redactor.create_scan() if redactor else None
        if scan:
            blocks = scan.observe_blocks(blocks)
        external = None
        if model is None:
            external = read_turns(
                sidecars["turns"],
                recording,
                audio,
                require_matching_id=require_matching_id,
                cache=cache,
            )
            diarization = fit_to_audio(external, blocks, audio, split=options.channels != "mix")
            if external.result_path is None:
                sounds = detect_gap_sounds(diarization, audio, self._cache.load_model)
                diarization = diarization._replace(sounds=sounds)
            elif external.result_path != external.path:
                sidecars["turns_result"] = external.result_path
        else:
            diarization = find_speakers(
                blocks,
                model,
                min_speakers=options.speakers or options.min_speakers,
                max_speakers=options.speakers or options.max_speakers,
                channels=options.channels,
                gallery=self.resources.gallery,
            )
        diarization = round_times(diarization)
        warn_about_quality(diarization, statistics, audio.name, is_external=external is not None)
        words = None
        if transcript := word_source.get_transcript(diarization):
            words = transcripts.attribute_words(transcript, diarization.turns, diarization.duration)
            if not options.uses_recognizer:
                transcripts.validate_transcript(words, diarization, transcript.name, audio.name)
        redactions: list[Redaction] = []
        if redactor:
            words, redactions = redactor.redact_call(
                audio,
                diarization,
                transcript,
                words,
                is_own_transcript=options.uses_recognizer,
                scan=scan,
            )
        digests = {"audio": audio.digest(), **word_source.digests}
        digests |= {kind: cache.read(compute_file_digest, path) for kind, path in sidecars.items()}
        return assemble_call(
            diarization,
            self.resources,
            recording=recording,
            audio_name=audio.name,
            audio=AudioInfo(audio.rate, audio.channels, locations),
            digests=digests,
            raw=audio.raw,
            words=words,
            redactions=redactions,
            language=transcript.language if transcript else None,
            external=external,
        )

    def _find_sidecars(self, recording: str, audio_name: str) -> dict[str, StrPath]:
        """Return the paths of this call's turns and transcript, by option name."""
        sidecars = {}
        if self.options.turns is not None:
            sidecars["turns"] = find_sidecar(self.options.turns, recording, "turns", audio_name)
        if isinstance(transcript := self.options.transcript, str | os.PathLike):
            sidecars["transcript"] = find_sidecar(transcript, recording, "transcript", audio_name)
        return sidecars

    def _open_word_source(
        self,
        audio: Recording,
        recording: str,
        sidecars: dict[str, StrPath],
        require_matching_id: bool,
    ) -> _WordSource:
        if recognizer := self.resources.recognizer:
            transcribe = partial(recognizer.transcribe, audio, language=self.options.language)
            return _WordSource(transcribe, {"whisper": recognizer.digest})
        if self.options.transcript is None:
            return _WordSource(lambda diarization: None, {})
        source = sidecars.get("transcript", self.options.transcript)
        transcript = transcripts.load_transcript(
            source, recording, require_matching_id=require_matching_id, cache=self._cache.sidecars
        )
        return _WordSource(lambda diarization: transcript, {"transcript": transcript.digest})


# `diarize` has no instance to own its models, so all its calls in a process share this cache.
_DEFAULT_CACHE = ResourceCache()


def diarize(
    source: Source,
    *,
    recording: str | None = None,
    name: str | None = None,
    require_matching_id: bool = False,
    **options: Unpack[OptionKeywords],
) -> Call:
    """Return `Diarizer(**options).diarize(source)`; see `Diarizer.diarize` for the arguments.

    Loaded files are reused by later calls until they change.
    """
    diarizer = Diarizer(cache=_DEFAULT_CACHE, **options)
    return diarizer.diarize(
        source, recording=recording, name=name, require_matching_id=require_matching_id
    )
