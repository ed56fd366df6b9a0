"""The peer of the vowel systems: a network of two hidden layers, on the same features."""

import math

import torch
from torch import nn

from smp_speechbrain import Batch


class TwoLayers(nn.Module):
    """Standardised input, dropout, and AdamW with a one-cycle schedule. A token is one frame."""

    def __init__(self, n_hidden=256, dropout=0.2, n_epochs=20, batch_size=128, seed=0):
        super().__init__()
        self.n_hidden, self.dropout, self.seed = n_hidden, dropout, seed
        self.n_epochs, self.batch_size = n_epochs, batch_size

    def fit_batches(self, batches):
        data = Batch.cat(list(batches))
        counts = torch.bincount(data.classes)
        self.register_buffer("log_priors", (counts / counts.sum()).log())
        self.register_buffer("mean", data.frames.mean(0))
        self.register_buffer("deviation", data.frames.std(0))
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.manual_seed(self.seed)
            self.layers = nn.Sequential(
                *self._hidden_layer(len(self.mean)),
                *self._hidden_layer(self.n_hidden),
                nn.Linear(self.n_hidden, len(counts)),
            ).to(self.mean.device)
            optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.01)
            n_steps = self.n_epochs * math.ceil(len(data) / self.batch_size)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=n_steps)
            for _ in range(self.n_epochs):
                for rows in torch.randperm(len(data)).split(self.batch_size):
                    optimizer.zero_grad()
                    logits = self._logits(data.frames[rows])
                    nn.functional.cross_entropy(logits, data.classes[rows]).backward()
                    optimizer.step()
                    schedule.step()
        return self.eval()

    def class_scores(self, batch):
        """Log-likelihoods up to a constant. The system adds the priors again."""
        return self.eval()._logits(batch.frames).log_softmax(1) - self.log_priors

    def _hidden_layer(self, n_inputs):
        return nn.Linear(n_inputs, self.n_hidden), nn.ReLU(), nn.Dropout(self.dropout)

    def _logits(self, frames):
        return self.layers((frames - self.mean) / self.deviation)
