"""Builds the speaker backgrounds from LibriSpeech, and packs them into one file."""

import argparse
import sys
from pathlib import Path

from smp_speechbrain import InputError, SpeakerBrain, corpora
from smp_speechbrain.corpora.librispeech import librispeech_recordings
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.experiments.background import N_SCENES, build_background
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.inference import shipped, storage


def librispeech_clips(*folders):
    return [
        Clip(recording.path.stem, str(recording.path), recording.speaker, recording.speaker)
        for folder in folders
        for recording in librispeech_recordings(folder)
    ]


def build(train_folder, calibration_folders, output_folder, systems, scenes, overwrite):
    # Stage 1: each training speaker's first recording, unless they calibrate
    calibration = librispeech_clips(*calibration_folders)
    first_clips = {clip.speaker: clip for clip in reversed(librispeech_clips(train_folder))}
    held_out = {clip.speaker for clip in calibration}
    train = [clip for clip in reversed(first_clips.values()) if clip.speaker not in held_out]

    options = {"systems": systems, "background": "none", "overwrite": overwrite}
    settings = Settings("speakers", options | {"output_folder": str(output_folder)})
    with Experiment(settings, SpeakerBrain).opened() as experiment, experiment.stage("background"):
        experiment.adopt(corpora.checked_clips(train + calibration))

        # Stage 2: for each system and band, the models, the cohort and the calibration
        backgrounds = {}
        for name in experiment.each_system("background"):
            backgrounds[name] = build_background(
                experiment.new_brain(name), train, calibration, scenes
            )
            storage.write_system(
                backgrounds[name], output_folder / "models" / name, settings.outputs
            )

        # Stage 3: one file, to replace the package's own
        settings.outputs.write_bytes(output_folder / shipped.FILE.name, shipped.packed(backgrounds))
    print(f"Wrote {output_folder / shipped.FILE.name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train-folder", type=Path, required=True, help="train-clean-100")
    parser.add_argument(
        "--calibration-folders", type=Path, nargs="+", required=True, help="train-clean-5 dev-other"
    )
    parser.add_argument("--output-folder", type=Path, default=Path(__file__).parent / "exp")
    parser.add_argument("--systems", default=",".join(shipped.SYSTEMS))
    parser.add_argument("--scenes", type=int, default=N_SCENES, help="simulated, to calibrate on")
    parser.add_argument("--overwrite", action="store_true")
    try:
        build(**vars(parser.parse_args()))
    except InputError as error:
        sys.exit(f"build.py: {error}")
