from .recognizer import WhisperRecognizer as WhisperRecognizer
from .stream import Stream as Stream
