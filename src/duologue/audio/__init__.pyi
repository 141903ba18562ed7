from .file_names import AUDIO_SUFFIXES as AUDIO_SUFFIXES
from .file_names import Legs as Legs
from .file_names import derive_call_name as derive_call_name
from .file_names import find_leg_partner as find_leg_partner
from .raw_format import RawFormat as RawFormat
from .recording import Recording as Recording
from .source import Source as Source
from .source import open_audio as open_audio
