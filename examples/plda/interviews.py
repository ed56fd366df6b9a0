"""A corpus of one's own: `index.csv` lists each recording's `file`, `person` and `side`."""

import csv
import json
from pathlib import Path


def prepare_interviews(data_folder: str, save_folder: Path) -> Path:
    """Write SpeechBrain manifests, train.json and test.json, and return their folder."""
    with Path(data_folder, "index.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    save_folder.mkdir(parents=True, exist_ok=True)
    for side in ("train", "test"):
        entries = {
            f"{side}{number}": {
                "wav": str(Path(data_folder, row["file"]).resolve()),
                "spk_id": row["person"],
            }
            for number, row in enumerate(rows)
            if row["side"] == side
        }
        (save_folder / f"{side}.json").write_text(json.dumps(entries, indent=2))
    return save_folder
