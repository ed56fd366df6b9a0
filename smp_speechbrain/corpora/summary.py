"""What a user is told about a corpus before training."""

from smp_speechbrain.dataio.clips import Corpus, corpus_clips
from smp_speechbrain.dataio.findings import listing

MAX_SPEAKERS_SHOWN = 200


def corpus_summary(corpus: Corpus) -> str:
    """Lines for the user: each speaker with the seconds of their clips, and the corpus's notes."""
    seconds: dict[str, float] = {}
    for clip in corpus_clips(corpus.splits):
        if clip.speaker and clip.speaker != clip.id:
            seconds[clip.speaker] = seconds.get(clip.speaker, 0.0) + corpus.duration(clip)
    shown = [f"{name} ({seconds[name]:.1f} s)" for name in sorted(seconds)]
    count = "1 speaker" if len(shown) == 1 else f"{len(shown):,} speakers"
    lines = [f"Found {count}: {listing(shown, MAX_SPEAKERS_SHOWN)}."] if shown else []
    return "".join(f"{line}\n" for line in [*lines, *(f"Note: {note}" for note in corpus.notes)])
