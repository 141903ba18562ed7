"""The settings of speaker tracking in a stream; `config` defines the units."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class OnlineConfig:
    """Speaker tracking in a stream."""

    max_hop_output_frames: int = 4
    gain_db_per_second: float = 1.0  # The growth of the limit on the amplification for the VAD.
    segment_output_frames: int = 8
    min_segment_output_frames: int = 6  # Reached with frames that the VAD has yet to confirm.
    beam_size: int = 12
    max_speaker_count: int = 24  # Per channel.
    # An additional speaker is the third of a mono stream, or the second of one channel.
    additional_speaker_penalty: float = 4.0  # In log probability.
    channel_speaker_penalty: float = 12.0  # The same on one channel of a split call.
    additional_speaker_probability: float = 0.85  # Required to give that speaker a label.
    min_additional_speaker_output_frames: int = 12  # Also required.
    # A speaker with at most this much speech is removed after that long without any.
    max_inactive_speaker_output_frames: int = 24
    inactivity_output_frames: int = 60
    missing_speaker_penalty: float = 0.5  # Per segment and speaker below `min_speakers`.
    max_reused_label_output_frames: int = 40  # A label with less speech may pass to a new speaker.
    # The history is clustered at this much speech, and then whenever this fraction of it is new.
    min_clustering_output_frames: int = 150
    clustering_fraction: float = 0.35
    max_history_segment_count: int = 200
    min_refutable_output_frames: int = 60  # Clustering cannot merge a speaker with less speech.
    # With less history, a clustering counts only if it has no additional or missing speaker.
    min_unexpected_count_output_frames: int = 600
    crosstalk_history_frames: int = 3000
    crosstalk_update_fraction: float = 0.1
    max_crosstalk_gain_db: float = -10.0
