"""The speaker recipe's train.py, copied. Only the preparation of the corpus is new.

python train.py plda.yaml --data_folder D --output_folder out
"""

import sys

import speechbrain as sb
from interviews import prepare_interviews
from speechbrain.dataio.dataset import DynamicItemDataset

from smp_speechbrain.experiments import speakers
from smp_speechbrain.experiments.recipe import open_recipe, read_wav


def dataio_prep(manifests, hparams):
    """A dataset for each side. Whatever the pipeline does to the audio is trained on."""

    @sb.utils.data_pipeline.takes("wav")
    @sb.utils.data_pipeline.provides("sig")
    def audio_pipeline(wav):
        return read_wav(wav, hparams["sample_rate"], allow_pipes=hparams["allow_pipes"])

    return {
        side: DynamicItemDataset.from_json(
            path, dynamic_items=[audio_pipeline], output_keys=["id", "sig", "spk_id"]
        )
        for side, path in manifests.items()
    }


if __name__ == "__main__":
    hparams_file, run_opts, overrides = sb.parse_arguments(sys.argv[1:])
    with open_recipe("speakers", hparams_file, run_opts, overrides) as recipe:
        own = prepare_interviews(recipe.settings["data_folder"], recipe.folder / "interviews")
        [manifests] = recipe.prepare_manifests(own)  # checks them
        hparams = recipe.load_hparams()
        datasets = dataio_prep(manifests, hparams)

        # A SpeakerBrain, unless the YAML names a subclass as its `brain`
        brain = hparams["brain"](hparams["modules"], hparams=hparams, run_opts=recipe.run_opts)
        brain.fit(hparams["epoch_counter"], datasets["train"], datasets.get("valid"))
        recipe.save(brain)

        brain.evaluate(datasets["test"])
        speakers.test_further(recipe, brain)  # --trials and --variants
        recipe.finish(brain.results)
