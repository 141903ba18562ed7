from .ffmpeg import create_packet_decoder as create_packet_decoder
from .ffmpeg import open_tracks as open_tracks
from .flac import open_flac as open_flac
from .sndfile import open_with_sndfile as open_with_sndfile
