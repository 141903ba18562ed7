"""Naming a call's speakers from short reference clips, which are never stored."""

import io
from collections.abc import Iterable, Sequence

from duologue.audio import Recording, open_audio
from duologue.calls.call import Call
from duologue.core.errors import InputError
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.offline import DiarizedSpeaker, diarize_features
from duologue.enrollment.identification import SpeakerGallery
from duologue.enrollment.samples import cut_speech
from duologue.enrollment.voices_file import EnrollmentSample
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.pipeline.diarizer import Diarizer
from duologue.service.errors import ServiceError

MAX_REFERENCE_SECONDS = 60
_FIELD_NAME = "known_speaker_references"


def build_gallery(references: Sequence[tuple[str, bytes]], diarizer: Diarizer) -> SpeakerGallery:
    """Return a gallery of (name, audio file) pairs; raise ServiceError for an unusable file."""
    model, samples = _get_neural_model(diarizer), []
    for index, (name, data) in enumerate(references):
        try:
            audio = open_audio(io.BytesIO(data), name=f"{_FIELD_NAME}[{index}]")
            audio.limit_duration(MAX_REFERENCE_SECONDS)
            if not (speaker := _embed_speaker(audio.blocks(SAMPLE_RATE), model)):
                raise InputError("has no speech", path=audio.name, hint="give 2 to 10 s of speech")
        except InputError as error:
            raise ServiceError(400, "invalid_value", str(error), _FIELD_NAME) from None
        # Only the name is used: roles have been assigned before the gallery is consulted.
        samples.append(
            EnrollmentSample(
                name=name,
                role="agent",
                seconds=speaker.speech_seconds,
                speech=b"",
                voiceprint=speaker.voiceprint,
            )
        )
    return SpeakerGallery(samples, model)


def identify_speakers(
    gallery: SpeakerGallery, call: Call, audio: Recording, diarizer: Diarizer
) -> dict[str, str]:
    """Return the name of each of the call's speakers who is in `gallery`, by speaker id."""
    model, speakers_by_id = _get_neural_model(diarizer), {}
    for speaker in call.speakers:
        speech = cut_speech(
            audio,
            [turn for turn in call.turns if turn.speaker == speaker.id],
            excluded_turns=[turn for turn in call.turns if turn.speaker != speaker.id],
            channel_index=speaker.channel,
        )
        if len(speech) and (embedded := _embed_speaker([speech[:, None]], model)):
            speakers_by_id[speaker.id] = embedded
    ids = list(speakers_by_id)
    identities = gallery.identify(list(speakers_by_id.values()))
    return {ids[index]: name for index, (name, _) in identities.items()}


def _get_neural_model(diarizer: Diarizer) -> NeuralModel:
    model = diarizer.resources.model
    if model is None or not isinstance(model.weights, NeuralModel):
        message = "known speakers need the default method, and this server uses another"
        raise ServiceError(400, "invalid_value", message, _FIELD_NAME)
    return model.weights


def _embed_speaker(blocks: Iterable[Floats], model: NeuralModel) -> DiarizedSpeaker | None:
    features, _ = extract_features(blocks, model.config.features)
    speakers, _ = diarize_features(features, model, max_speakers=1)
    return speakers[0] if speakers else None
