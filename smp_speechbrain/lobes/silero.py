"""The network of the Silero voice activity detector, run on many steps at once.

Its own loop takes one step at a time, which only its LSTM needs. Here its Fourier convolution is
an FFT and its other convolutions are matrices, with the same results in a fraction of the time.
"""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from smp_speechbrain.lobes.mel import power_spectrum
from smp_speechbrain.mixture.module import full_precision
from smp_speechbrain.mixture.products import product

STEP = 512  # samples at 16 kHz from one of the detector's decisions to the next
CONTEXT = 64  # samples of the step before, which it also hears
STEPS_AT_ONCE = 256


class Network(NamedTuple):
    """The Fourier `window`, each convolution's matrix and bias, the `lstm`, and the last layer."""

    window: Tensor
    layers: list[tuple[Tensor, Tensor]]
    lstm: nn.LSTM
    output: tuple[Tensor, Tensor]


@torch.no_grad()
@full_precision()
def run_network(stretches: Sequence[Tensor]) -> list[Tensor]:
    """The probability of speech [steps] in each stretch's steps [steps, CONTEXT + STEP]."""
    network, lengths = _network(), [len(own) for own in stretches]
    steps = torch.cat(list(stretches)).split(STEPS_AT_ONCE)
    encoded = torch.cat([_encoded(network, own) for own in steps]).split(lengths)
    hidden, _ = network.lstm(nn.utils.rnn.pad_sequence(list(encoded)))
    weights, bias = network.output
    probabilities = (hidden.relu() @ weights + bias).sigmoid()
    return [own[:length] for own, length in zip(probabilities.T, lengths, strict=True)]


def _encoded(network: Network, steps: Tensor) -> Tensor:
    size = len(network.window)
    frames = nn.functional.pad(steps, (0, CONTEXT), "reflect").unfold(1, size, size // 2)
    values = power_spectrum(frames * network.window, size).sqrt_().flatten(1)
    for matrix, bias in network.layers:
        values = product(values, matrix, len(steps) == STEPS_AT_ONCE).add_(bias).relu_()
    return values


@cache
def _network() -> Network:
    n_threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(n_threads)  # importing it leaves torch with one thread
    with warnings.catch_warnings(action="ignore"):  # of the deprecated calls that load it
        theirs = silero_vad.load_silero_vad()._model

    # A convolution is linear, so its answers to the unit vectors are the rows of its matrix.
    n_bins, n_frames = theirs.stft(torch.zeros(1, CONTEXT + STEP)).shape[1:]
    layers, shape = [], (n_frames, n_bins)
    for block in theirs.encoder.children():
        units = torch.eye(1 + shape[0] * shape[1])[:, 1:].view(-1, *shape)  # the first is zero
        answers = block.reparam_conv(units.mT).mT
        shape, answers = answers.shape[1:], answers.flatten(1)
        layers.append((answers[1:] - answers[0], answers[0]))

    cell = theirs.decoder.rnn.state_dict()
    lstm = nn.LSTM(cell["weight_ih"].shape[1], cell["weight_hh"].shape[1], device="meta")
    lstm.load_state_dict({f"{name}_l0": value for name, value in cell.items()}, assign=True)
    weights, bias = theirs.decoder.decoder.state_dict().values()
    window = theirs.stft.forward_basis_buffer[0, 0]  # the basis function of frequency 0
    return Network(window, layers, lstm, (weights.flatten(), bias))
