"""The `classify` command: a vowel model applied to the tokens of TextGrids."""

from collections import defaultdict
from pathlib import Path

from smp_speechbrain.commands.loading import clip_features, load
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.textgrid import collect_tokens
from smp_speechbrain.errors import InputError
from smp_speechbrain.report.tables import TOKEN_COLUMNS, token_scores_csv

TOKEN_CSV_START = ("\ufeff" + ",".join(TOKEN_COLUMNS)).encode()


def run_classify(
    model: str,
    textgrids: list[str],
    csv: str,
    tier: str | None,
    labels: str | None,
    audio_folder: str | None,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Write each token's posteriors. Bad files are reported, and the rest are still done."""
    if Path(csv).suffix.lower() == ".textgrid":
        raise InputError(f"{csv}: is named as a TextGrid. Put the table's name after --csv.")
    outputs = Outputs("classify", overwrite)
    outputs.require_free([csv], unless_starting=TOKEN_CSV_START)
    system = load(model, device, allow_code, "classify vowels", "vowels", "words")
    findings, posteriors = Findings("The list of TextGrids"), dict[Clip, list[float]]()
    wanted = None if labels == "all" else labels or system.labels
    tokens = collect_tokens(textgrids, wanted, tier, findings, audio_folder)
    by_recording = defaultdict(list)
    for token in tokens:
        by_recording[token.recording].append(token)
    for own in by_recording.values():
        with findings.collect("recordings"):
            rows = system.log_posteriors(clip_features(system, own)).exp().tolist()
            posteriors |= dict(zip(own, rows, strict=True))
    done = [token for token in tokens if token in posteriors]
    if done:
        outputs.write_text(
            csv, token_scores_csv(done, system.labels, [posteriors[t] for t in done])
        )
        print(f"{csv}: {len(done):,} tokens")
    findings.raise_problems()
    return 0
