"""Speaker identification as the MALCOM X paper gives it."""

import torch
from torch import Tensor

from smp_speechbrain.malcom.words import WordModels
from smp_speechbrain.mixture.batch import Batch


class PaperMalcomSpeakers(WordModels):
    """A whole MALCOM X for each speaker, scored by its best path (Eq. 11) and chosen by Eq. 14.

    There is no universal model and no adaptation: each speaker's Gaussians and map are trained on
    their own speech alone. As a classifier, it becomes a back end through `as_back_end`.

    Arguments
    ---------
    template : MalcomX
        An untrained model, which is copied for each speaker.

    >>> from smp_speechbrain import MalcomX
    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> train = Batch.from_padded(feats[:, :150], labels=torch.arange(3))
    >>> speakers = PaperMalcomSpeakers(MalcomX(2, n_dimensions=1)).fit_batches([train], 2)
    >>> speakers.class_scores(Batch.from_padded(feats[:, 150:])).argmax(1).tolist()
    [0, 1, 2]
    """

    def class_scores(self, batch: Batch) -> Tensor:
        """log P(A, X̂ | speaker), for each speaker's own best path X̂: [B, speakers]."""
        self.require_fitted()
        scores = [model.sequence_scores(batch, best_path=True) for _, model in self._numbered()]
        return torch.stack(scores, 1)
