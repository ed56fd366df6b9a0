"""A system that turns speech into a short sequence of tokens."""

from smp_speechbrain.inference.system import System
from smp_speechbrain.mixture.batch import Batch


class UnitSystem(System):
    """`model` is a `SpeechTokenizer`."""

    def tokenize(self, batch: Batch) -> list[list[int]]:
        """Each sequence's pieces."""
        return self.model.pieces.encode(self.model.batch_units(batch))
