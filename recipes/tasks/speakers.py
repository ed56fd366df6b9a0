"""Trains a speaker system, enrols the training speakers, and tests it.

    python train.py hparams/smp_malcomx.yaml --data_folder D [--output_folder exp/train] [--debug]

Copy this file and the YAML to make your own recipe. Any plain key of the YAML is an option.
"""

import sys

import speechbrain as sb
from speechbrain.dataio.dataset import DynamicItemDataset

from smp_speechbrain.experiments import speakers
from smp_speechbrain.experiments.recipe import open_recipe, read_wav


def dataio_prep(manifests, hparams):
    """A dataset for each side. Whatever the pipeline does to the audio is trained on."""

    @sb.utils.data_pipeline.takes("wav")
    @sb.utils.data_pipeline.provides("sig")
    def audio_pipeline(wav):
        rate, lowest = hparams["sample_rate"], hparams["lowest_rate"]  # telephone audio is lower
        return read_wav(wav, rate, lowest_rate=lowest, allow_pipes=hparams["allow_pipes"])

    return {
        side: DynamicItemDataset.from_json(
            path, dynamic_items=[audio_pipeline], output_keys=["id", "sig", "spk_id"]
        )
        for side, path in manifests.items()
    }


if __name__ == "__main__":
    hparams_file, run_opts, overrides = sb.parse_arguments(sys.argv[1:])
    with open_recipe("speakers", hparams_file, run_opts, overrides) as recipe:
        # OUTPUT_FOLDER/manifests/{train,test}.json, from any layout that the package knows
        [manifests] = recipe.prepare_manifests()
        hparams = recipe.load_hparams()
        datasets = dataio_prep(manifests, hparams)

        # A SpeakerBrain, unless the YAML names a subclass as its `brain`
        brain = hparams["brain"](hparams["modules"], hparams=hparams, run_opts=recipe.run_opts)
        brain.fit(hparams["epoch_counter"], datasets["train"], datasets.get("valid"))
        if speakers.has_own_split(recipe):  # the corpus had no test side, so all of it is enrolled
            recipe.save(speakers.with_test_enrolled(brain, datasets["test"]))
        else:
            recipe.save(brain)

        brain.evaluate(datasets["test"])
        speakers.test_further(recipe, brain)  # --trials and --variants
        recipe.finish(brain.results)
