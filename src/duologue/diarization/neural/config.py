"""The settings of every stage. The defaults define the behavior of a format 1 model.

A frame is one feature frame (20 ms). An output frame is `subsampling_factor` frames (80 ms), the
resolution of the embedder. A segment is the unit of clustering, about one second of speech.
"""

from dataclasses import dataclass, field

from duologue.diarization.neural.online_config import OnlineConfig
from duologue.features.mel import SAMPLE_RATE


@dataclass(frozen=True, kw_only=True)
class FeatureConfig:
    """Log mel features: `log_scale * log(power / level + relative_power_floor) + log_offset`.

    With a `reference_level`, that is the VAD's level, and only a recording whose peak is lower is
    amplified; the embedder's level is that of the detected speech. A stream uses the peak
    and the speech so far. Without a `reference_level`, the level is the whole recording's.
    """

    frame_length_samples: int = 256
    frame_shift_samples: int = 160
    mel_bin_count: int = 64
    min_frequency_hz: float = 60.0
    max_frequency_hz: float = 3900.0
    reference_level: float | None = None
    min_signal_power: float = 1e-6
    relative_power_floor: float = 3e-8
    log_scale: float = 0.25
    log_offset: float = 2.4
    subsampling_factor: int = 4
    min_recording_frames: int = 8

    @property
    def frame_rate(self) -> float:
        """Frames per second."""
        return SAMPLE_RATE / self.frame_shift_samples


@dataclass(frozen=True, kw_only=True)
class ChannelConfig:
    """Detection of unused channels, duplicate channels and crosstalk."""

    max_level_difference_db: float = 45.0  # A channel further below the loudest is unused.
    max_duplicate_spread_db: float = 14.0  # Range of the level ratio of two copies of one signal.
    duplicate_percentile: float = 2.0
    max_delay_frames: int = 40  # Echo on a satellite or VoIP line returns within 0.8 s.
    onset_relative_floor: float = 1e-6
    peak_context_frames: int = 4
    active_range_db: float = 15.0  # Frames within this range of the signal level are active.
    level_ratio_percentile: float = 15.0
    crosstalk_percentile: float = 60.0
    crosstalk_context_frames: tuple[int, int] = (5, 2)  # Before and after.
    near_end_margin_db: float = 7.0  # Required level above the estimated crosstalk.
    near_end_min_frames: int = 3
    near_end_min_gap_frames: int = 3
    near_end_merge_gap_frames: int = 12
    near_end_padding_frames: tuple[int, int] = (2, 3)  # Before and after.


@dataclass(frozen=True, kw_only=True)
class SoundConfig:
    """Detection of one class of non-speech sound."""

    threshold: float = 0.6
    min_gap_frames: int
    min_active_frames: int


@dataclass(frozen=True, kw_only=True)
class VadConfig:
    """The activity network and the post-processing of its probabilities."""

    context_output_frames: int = 32  # One-sided receptive field.
    speech_threshold: float = 0.5
    min_gap_frames: int = 8
    min_speech_frames: int = 5
    # An interval is speech if its neighborhood reaches `neighborhood_threshold` and has little
    # music. Near music, it must reach `standalone_threshold`; or, with `min_conversation_frames`,
    # reach `neighborhood_threshold` with that many frames of its neighborhood at the higher one.
    standalone_threshold: float = 0.995
    min_conversation_frames: int | None = None
    neighborhood_frames: int = 150
    neighborhood_threshold: float = 0.95
    music_threshold: float = 0.5
    max_music_fraction: float = 0.05
    music: SoundConfig = SoundConfig(min_gap_frames=150, min_active_frames=100)
    # Ringback is silent for up to 4 s between rings.
    tone: SoundConfig = SoundConfig(min_gap_frames=230, min_active_frames=5)


@dataclass(frozen=True, kw_only=True)
class EmbeddingConfig:
    """The embedder and the division of speech into segments."""

    context_output_frames: int = 6  # One-sided receptive field.
    segment_output_frames: int = 12
    max_contiguous_pause_output_frames: int = 1
    mel_bins_per_envelope_bin: int = 4
    max_voiceprint_output_frames: int = 250  # The identifier network takes no more.
    identifier_context_output_frames: int = 0


@dataclass(frozen=True, kw_only=True)
class ClusteringConfig:
    """Divisive clustering of segments."""

    # Weights of the isotropic covariance priors, in difference vectors. One call has too few to
    # estimate the embedding's 128 dimensions, but enough for the spectral envelope's 16.
    embedding_prior_count: float = 500
    envelope_prior_count: float = 5
    envelope_weight: float = 0.8
    min_halved_output_frames: int = 6  # Shorter segments give no within-segment difference.
    restart_count: int = 12
    max_seed_quantile_root: float = 0.9
    initial_centroid_weight: float = 0.6
    bisection_iteration_count: int = 6
    kmeans_iteration_count: int = 3
    min_search_cluster_count: int = 3
    max_search_cluster_count: int = 24  # Exceeded only to satisfy `min_speakers`.
    conclusive_log_odds: float | None = None  # A split with lower log odds ends the search.
    min_merge_log_odds_gain: float = 1.0
    min_signal_fraction: float = 0.3
    # The pair features saturate at these values.
    max_cluster_output_frames: int = 300
    max_speaker_changes: int = 10


@dataclass(frozen=True, kw_only=True)
class SpeakerCountConfig:
    """Log odds required to accept one more speaker.

    Most mono calls have two alternating speakers, and most channels of a split call have one.
    """

    alternating_threshold: float = -0.8  # A second speaker on a mono call, with `min_turn_count`.
    second_speaker_threshold: float = 0.8  # The same with fewer turns.
    additional_speaker_threshold: float = 1.7
    channel_threshold: float = 1.7  # Another speaker on one channel of a split call.
    min_turn_count: int = 6
    # Thresholds grow with the log of the segment count beyond that of the calibration calls.
    calibration_segment_count: int = 150
    second_speaker_duration_factor: float = 4
    threshold_growth: float = 1.3
    max_duration_ratio: float = 10


@dataclass(frozen=True, kw_only=True)
class ResegmentationConfig:
    """The HMM over output frames."""

    # After a pause of 0, 1, and 2 or more output frames.
    switch_probabilities: tuple[float, ...] = (0.005, 0.08, 0.5)
    acoustic_scale: float = 0.4  # Adjacent embeddings are correlated.
    prior_segment_count: float = 200  # Weight of the isotropic covariance prior.
    iteration_count: int = 2
    min_speaker_output_frames: int = 3


@dataclass(frozen=True, kw_only=True)
class TurnConfig:
    """Overlap assignment, pauses within turns, and confidence features."""

    overlap_threshold: float = 0.65
    overlap_min_gap_frames: int = 4
    min_overlap_frames: int = 6
    overlap_context_output_frames: int = 25
    # A pause without speech ends a turn if it is this long; the longer limit applies if more than
    # `min_breath_fraction` of its frames have a speech probability above `breath_threshold`.
    min_silent_pause_frames: int = 19
    min_breath_pause_frames: int = 34
    breath_threshold: float = 0.025
    min_breath_fraction: float = 0.5
    max_log_odds: float = 6.0
    posterior_range: tuple[float, float] = (0.02, 0.998)


@dataclass(frozen=True, kw_only=True)
class NeuralConfig:
    """The settings that belong to one trained model."""

    features: FeatureConfig = FeatureConfig()
    channels: ChannelConfig = ChannelConfig()
    vad: VadConfig = VadConfig()
    embedding: EmbeddingConfig = EmbeddingConfig()
    clustering: ClusteringConfig = ClusteringConfig()
    speaker_count: SpeakerCountConfig = SpeakerCountConfig()
    resegmentation: ResegmentationConfig = ResegmentationConfig()
    turns: TurnConfig = TurnConfig()
    online: OnlineConfig = field(default_factory=OnlineConfig)
