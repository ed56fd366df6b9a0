"""Measure what MALCOM X's paths are worth, for docs/results.md.

python tools/paths.py evidence SPEECHOCEAN125
python tools/paths.py formants HILLENBRAND
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from speechbrain.lobes.features import MFCC

import smp_speechbrain as smp
from smp_speechbrain import corpora
from smp_speechbrain.dataio.audio import read_clip
from smp_speechbrain.dataio.clips import all_clips
from smp_speechbrain.experiments.metrics import mean_estimate
from smp_speechbrain.lobes.frames import Excerpt


def cepstra(clips: list, n_mfcc: int, **settings: object) -> smp.Batch:
    features = partial(MFCC, deltas=False, context=False, n_mfcc=n_mfcc)
    front_end = smp.SpeechFrames(features, **settings)
    return front_end([Excerpt(read_clip(clip, front_end.sample_rate)) for clip in clips])


def evidence(folder: str) -> None:
    """The default MalcomX against a GMM of its size, on the speech frames of held-out segments."""
    split = corpora.speaker_corpus(folder).splits[0]
    train, test = (cepstra(clips, 20) for clips in (split.train, split.test))
    gmm = smp.GaussianMixture(64).fit_batches([train], 100)
    model = smp.MalcomX(64).fit_batches([train], 15)
    scores, speakers = model.sequence_scores(test), [clip.speaker for clip in split.test]
    gains = (scores - gmm.sequence_scores(test)) / test.sum(test.weights)
    print("Evidence bound over the GMM, nats a frame:", mean_estimate(gains, speakers))

    rows = test.weights.nonzero()[:, 0]  # speech frames change places within their segment
    keys = (
        test.sequence[rows]
        + torch.rand(len(rows), generator=torch.Generator().manual_seed(0)).double()
    )
    shuffled = replace(
        test, frames=test.frames.index_copy(0, rows, test.frames[rows[keys.argsort()]])
    )
    print(
        "True order preferred:", mean_estimate(scores > model.sequence_scores(shuffled), speakers)
    )


def formant_correlations(
    clips: list, tracks: dict, n_mfcc: int = 12, f_max: float = 4000, **settings: object
) -> np.ndarray:
    """Correlations of log F1 and log F2 with linear read-outs of the path and of the features.

    The model and the read-outs are fitted on three folds of speakers, and tested on the fourth.
    """
    batch = cepstra(clips, n_mfcc, n_mels=24, f_max=f_max, win_length=40, speech_range_db=None)
    speakers = np.unique([clip.speaker for clip in clips], return_inverse=True)[1]
    places = torch.arange(1, 9) / 10  # where the formants were measured
    rows = batch.starts[:, None] + (places * (batch.n_frames[:, None] - 1)).round().long()
    truth = np.log(np.stack([tracks[clip.id][:, :2] for clip in clips]))
    measured, guesses = np.isfinite(truth).all(2), np.zeros((2, *truth.shape))
    for fold in range(4):
        train = speakers % 4 != fold
        model = smp.MalcomX(**settings).fit_batches(
            [batch.select(torch.from_numpy(np.flatnonzero(train)))], 6
        )
        for guess, values in zip(guesses, (model.frame_paths(batch), batch.frames), strict=True):
            design = torch.nn.functional.pad(values[rows], (1, 0), value=1).numpy()
            used = measured & train[:, None]
            guess[~train] = (
                design[~train] @ np.linalg.lstsq(design[used], truth[used], rcond=None)[0]
            )
    return np.array(
        [
            [np.corrcoef(g[measured][:, f], truth[measured][:, f])[0, 1] for f in (0, 1)]
            for g in guesses
        ]
    )


def formants(folder: str) -> None:
    clips = all_clips(corpora.vowel_corpus(folder).splits[0])
    path, features = formant_correlations(
        clips,
        corpora.hillenbrand_formants(folder),
        n_dimensions=16,
        acoustic_scale=0.4,
        cutoff_hz=4,
    )
    print(
        f"log F1 and log F2 from the path: {path.round(3)}; from its features: {features.round(3)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=("evidence", "formants"))
    parser.add_argument("folder")
    arguments = parser.parse_args()
    {"evidence": evidence, "formants": formants}[arguments.measure](arguments.folder)
