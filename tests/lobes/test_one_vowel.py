import numpy as np
import pytest
import soundfile
import torch

from smp_speechbrain.dataio import synthesiser
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.recognizer import Recognizer


@pytest.mark.parametrize("system", ["smp_segment", "mfcc_hmm"])
def test_a_sentence_gets_advice_by_every_way_in(cli, trained, speaker_recording, system):
    model, sentence = trained("vowels")[0] / "models" / system, speaker_recording[1]
    outcome = cli.run("identify", model, sentence)
    assert outcome.status == 1 and not outcome.out
    assert "more than one vowel" in outcome.err and "TextGrid" in outcome.err
    recognizer = Recognizer.from_hparams(model)
    batch = torch.stack([recognizer.load_audio(sentence)] * 2)
    for call, argument in [
        (recognizer.classify_file, sentence),
        (recognizer.identify_file, sentence),
        (recognizer.classify_batch, batch),
    ]:
        with pytest.raises(InputError, match=r"2\.0 s of audio are more than one vowel"):
            call(argument)


@pytest.mark.parametrize("n_frames", [15, 300], ids=["spoken", "sustained"])
def test_one_vowel_is_named_however_long(trained, tmp_path, n_frames):
    rng = np.random.default_rng(0)
    vowel = synthesiser.Segment("iy", 0, n_frames, synthesiser.Phone(synthesiser.VOWELS["iy"], 1.0))
    samples = synthesiser.render(rng, synthesiser.draw_voice(rng, False, 16000), [vowel], 16000)
    soundfile.write(tmp_path / "iy.wav", samples, 16000)
    recognizer = Recognizer.from_hparams(trained("vowels")[0] / "models/mfcc_best")
    assert recognizer.identify_file(tmp_path / "iy.wav").label == "iy"
