from .audio_output import RedactedAudioExporter as RedactedAudioExporter
from .audio_output import has_audio_suffix as has_audio_suffix
from .audio_output import validate_audio_path as validate_audio_path
from .audio_output import write_redacted_audio as write_redacted_audio
from .redactor import Redactor as Redactor
from .vocabulary import read_user_patterns as read_user_patterns
