import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from smp_speechbrain import InputError, Recognizer

SYSTEMS = {
    "speakers": "mfcc_gmm mfcc_ubm smp_ubm mfcc_malcomx smp_malcomx",
    "vowels": "mfcc_gmm mfcc_best smp_paper smp pca lda mfcc_segment smp_segment smp_hmm smp_mmi",
    "words": "mfcc_gmm mfcc_malcom mfcc_malcomx mfcc_hmm smp_hmm",
}


def padded(rows, extra=0):
    """Padding that is loud, so that it shows if it counts."""
    wavs = torch.nn.functional.pad(pad_sequence(rows, True, 0.5), (0, extra), value=-0.5)
    return wavs, torch.tensor([len(row) for row in rows]) / wavs.shape[1]


@pytest.fixture(
    scope="module",
    params=[f"{task}/{name}" for task, names in SYSTEMS.items() for name in names.split()],
)
def case(request, trained, voices, word_folders):
    """A recognizer, and recordings of three of its classes."""
    task, name = request.param.split("/")
    recognizer = Recognizer.from_hparams(trained(task)[0] / "models" / name)
    if task == "speakers":
        return recognizer, {label: voices[label][:2] for label in list(voices)[:3]}
    return recognizer, {f.name: sorted(f.iterdir())[:8] for f in sorted(word_folders.iterdir())}


def test_files_are_classified_in_speechbrain_shapes(case):
    recognizer, files = case
    right = []
    for label, paths in files.items():
        for path in paths:
            log_posteriors, score, index, labels = recognizer.classify_file(path)
            right.append(labels == [label])
    assert log_posteriors.shape == (1, len(recognizer.labels)) and score.shape == index.shape == (
        1,
    )
    assert log_posteriors.exp().sum() == pytest.approx(1, abs=1e-5)
    assert log_posteriors[0, index] == score and labels == [recognizer.labels[index]]
    assert recognizer.identify_file(path).best == labels[0]
    assert sum(right) > len(right) / 2


def test_results_ignore_order_company_and_padding(case):
    recognizer, files = case
    rows = [recognizer.load_audio(paths[0])[13 * i :] for i, paths in enumerate(files.values())]
    for method in (lambda *batch: recognizer.classify_batch(*batch)[0], recognizer.encode_batch):
        alone = torch.cat([method(row[None]) for row in rows])
        together = method(*padded(rows[::-1], 777)).flip(0)
        torch.testing.assert_close(together, alone, atol=5e-3, rtol=1e-3)
    assert alone.shape[:2] == (3, 1)
    assert recognizer.encode_batch(rows[0], normalize=True).norm() == pytest.approx(1, abs=1e-5)


def test_pairs_of_one_class_score_higher(case):
    recognizer, files = case
    first, second = ([recognizer.load_audio(own[i]) for own in files.values()] for i in (0, 1))
    (a, a_lens), (b, b_lens) = padded(first * 2), padded(second + second[1:] + second[:1])
    scores, same = recognizer.verify_batch(a, b, a_lens, b_lens)
    assert scores.shape == same.shape == (6, 1) and same.dtype == torch.bool
    assert scores[:3].mean() > scores[3:].mean()
    score, decision = recognizer.verify_files(*next(iter(files.values()))[:2])
    assert score.shape == (1,) and decision == same[0]
    assert score.item() == pytest.approx(scores[0].item(), abs=5e-3)


@pytest.mark.parametrize("task", ["anomalies", "units"])
def test_other_systems_encode_but_do_not_classify(trained, speaker_recording, task):
    for folder in (trained(task)[0] / "models").iterdir():
        recognizer, path = Recognizer.from_hparams(folder), speaker_recording[1]
        assert recognizer.encode_batch(recognizer.load_audio(path)).shape[:2] == (1, 1)
        with pytest.raises(InputError, match="cannot classify"):
            recognizer.classify_file(path)
        if task == "anomalies":
            assert recognizer.inspect_file(path).frame_scores.isfinite().all()


def test_an_enrolment_is_kept_by_saving(speaker_model, speaker_recording, tmp_path):
    recognizer, (name, path) = Recognizer.from_hparams(speaker_model), speaker_recording
    recognizer.system.remove(name)
    recognizer.enroll_files("again", [path])
    recognizer.save(tmp_path)
    assert Recognizer.from_hparams(str(tmp_path)).identify_file(path).label == "again"


@pytest.mark.parametrize(
    ("wavs", "lengths", "expected"),
    [
        (torch.zeros(1, 8000), None, "Row 0 .* silent"),
        (torch.arange(16000.0).view(2, -1), torch.tensor([1, 0.01]), "Row 1 .* too short"),
        (torch.ones(1, 8000, 2), None, r"\[batch, samples\]"),
        (torch.ones(0, 8000), None, r"\[batch, samples\]"),
        (torch.arange(8000.0)[None], torch.tensor([8000]), "fractions"),
    ],
)
def test_bad_batches_are_refused(speaker_model, wavs, lengths, expected):
    with pytest.raises(InputError, match=expected):
        Recognizer.from_hparams(speaker_model).classify_batch(wavs, lengths)


def test_a_mistyped_folder_is_not_taken_for_a_repository(tmp_path):
    with pytest.raises(InputError, match="is not a model"):
        Recognizer.from_hparams(str(tmp_path / "absent"))
