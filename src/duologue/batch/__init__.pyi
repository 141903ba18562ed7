from .api import diarize_many as diarize_many
from .jobs import Outcome as Outcome
from .runner import Batch as Batch
