"""Recognises a corpus, and gives its checked clips for a task. All guessing about data ends here.

Each corpus has a module, with a `Layout` that says how it is recognised and divided.
"""

from smp_speechbrain.corpora.hillenbrand import hillenbrand_formants
from smp_speechbrain.corpora.references import known_formants, phone_labels
from smp_speechbrain.corpora.summary import corpus_summary
from smp_speechbrain.corpora.tasks import (
    atom_corpus,
    recordings,
    speaker_corpus,
    task_corpus,
    vowel_corpus,
    word_corpus,
)
from smp_speechbrain.corpora.undivided import checked_clips, is_single_set, utterances
from smp_speechbrain.dataio.textgrid import textgrid_tokens
from smp_speechbrain.dataio.tokens import TIMIT_VOWELS

__all__ = [
    "TIMIT_VOWELS",
    "atom_corpus",
    "checked_clips",
    "corpus_summary",
    "hillenbrand_formants",
    "is_single_set",
    "known_formants",
    "phone_labels",
    "recordings",
    "speaker_corpus",
    "task_corpus",
    "textgrid_tokens",
    "utterances",
    "vowel_corpus",
    "word_corpus",
]
