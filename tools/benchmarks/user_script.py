"""The GMM-UBM that a user would write with SpeechBrain's MFCC and scikit-learn.

It reads Kaldi directories train/ and test/ (with segments), and prints its accuracy.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.mixture import GaussianMixture
from speechbrain.dataio.dataio import read_audio
from speechbrain.lobes.features import MFCC

RELEVANCE = 16
corpus = Path(sys.argv[1])
mfcc = MFCC(deltas=False, context=False, n_mels=40, n_mfcc=20)


def table(name: str) -> dict[str, list[str]]:
    return {key: rest for key, *rest in map(str.split, (corpus / name).read_text().splitlines())}


def speech_frames(path: str, start: float = 0, stop: float = 0) -> np.ndarray:
    samples = read_audio(
        {"file": str(corpus / path), "start": round(16000 * start), "stop": round(16000 * stop)}
    )
    energy = torch.nn.functional.pad(samples, (200, 200)).unfold(0, 400, 160).square().mean(1)
    return mfcc(samples[None])[0, energy > energy.max() * 10**-2.5].numpy()


enrolment: dict[str, list[np.ndarray]] = {}
speaker_of = table("train/utt2spk") | table("test/utt2spk")
for utterance, [path] in table("train/wav.scp").items():
    enrolment.setdefault(speaker_of[utterance][0], []).append(speech_frames(path))
frames = {speaker: np.concatenate(parts) for speaker, parts in enrolment.items()}
universal = GaussianMixture(64, covariance_type="diag", random_state=0)
universal.fit(np.concatenate(list(frames.values())))

paths, segments = table("test/wav.scp"), table("test/segments")
tests = [speech_frames(paths[name][0], float(a), float(b)) for name, a, b in segments.values()]
starts, test_frames = np.cumsum([0] + [len(test) for test in tests[:-1]]), np.concatenate(tests)
scores = []
for own in frames.values():
    posteriors, model = universal.predict_proba(own), copy.copy(universal)
    sums = posteriors.T @ own + RELEVANCE * universal.means_
    model.means_ = sums / (posteriors.sum(0)[:, None] + RELEVANCE)
    scores.append(np.add.reduceat(model.score_samples(test_frames), starts))
chosen = np.array(list(frames))[np.argmax(scores, 0)]
print(np.mean(chosen == [speaker_of[segment][0] for segment in segments]))
