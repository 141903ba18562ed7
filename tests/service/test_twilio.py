"""The alignment of Twilio's tracks, against arrays that are written at each packet's timestamp."""

import numpy as np
import pytest

from duologue.service.twilio import Media, TrackAligner

TRACKS = ("inbound", "outbound")


def align_packets(packets, tracks=TRACKS):
    aligner = TrackAligner(tracks)
    data = b"".join(map(aligner.add_media, packets)) + aligner.flush()
    return np.frombuffer(data, np.uint8).reshape(-1, len(tracks))


@pytest.mark.parametrize("seed", range(5))
def test_packets_land_at_their_timestamps_despite_loss_skew_and_duplicates(seed):
    rng = np.random.default_rng(seed)
    expected, arrivals = np.full((200 * 160, 2), 0xFF, np.uint8), []
    for index in range(200):
        for channel, track in enumerate(TRACKS):
            is_lost = rng.random() < 0.1 or (track == "outbound" and 50 <= index < 150)
            if index == 199 or not is_lost:
                payload = rng.bytes(160)
                expected[index * 160 : (index + 1) * 160, channel] = list(payload)
                media = Media(payload, index * 20, track, index + 1)
                arrivals += [(index + 10 * channel, media)] * rng.choice([1, 2], p=[0.9, 0.1])
    packets = [media for _, media in sorted(arrivals, key=lambda arrival: arrival[0])]
    assert np.array_equal(align_packets(packets, TRACKS[::-1]), expected)


def test_timestamp_jitter_inserts_no_silence():
    packets = [Media(bytes([i]) * 160, i * 20 + i % 3 * 7, "inbound", i + 1) for i in range(50)]
    assert np.array_equal(align_packets(packets, ["inbound"])[:, 0], np.arange(50).repeat(160))


def test_silent_track_delays_the_other_by_at_most_half_a_second():
    aligner = TrackAligner(TRACKS)
    output = b"".join(aligner.add_media(Media(bytes(160), i * 20, "inbound")) for i in range(100))
    assert len(output) == 2 * 12_000


@pytest.mark.parametrize(
    ("media", "cause"),
    [(Media(b"x", 10**9), "jumps"), (Media(b"x", 0, "outbound"), "did not list")],
)
def test_implausible_media_is_rejected(media, cause):
    with pytest.raises(ValueError, match=cause):
        TrackAligner(["inbound"]).add_media(media)
