"""The defaults keep their accuracy on real speech, a little under the figures in the docs."""


def test_hillenbrand_vowels(cli, real_data, tmp_path):
    options = {"systems": "smp,smp_segment", "snrs": "clean,10", "unseen_snrs": ""}
    rows = cli.experiment("vowels", real_data / "hillenbrand", tmp_path, **options)
    assert rows.value("smp") >= 0.835 and rows.value("smp", condition="10") >= 0.82
    assert rows.value("smp_segment") > 0.946  # the listeners' score
    assert rows.value("smp_segment", condition="10") >= 0.91


def test_timit_vowels_beat_the_papers_baseline(cli, real_data, tmp_path):
    options = {"systems": "mfcc_gmm,smp", "snrs": "clean", "unseen_snrs": ""}
    rows = cli.experiment("vowels", real_data / "timit_sample", tmp_path, **options)
    assert rows.value("smp") >= rows.value("mfcc_gmm") + 0.08


def test_speechocean_speakers(cli, real_data, tmp_path):
    rows = cli.experiment("speakers", real_data / "speechocean125", tmp_path, systems="smp_ubm")
    assert rows.value("smp_ubm") >= 0.89
    assert rows.value("smp_ubm", metric="calibration_error") <= 0.05


def test_tokens_are_fewer_and_no_less_phonetic_than_k_means(cli, real_data, tmp_path):
    rows = cli.experiment("units", real_data / "timit_sample", tmp_path)
    for metric, condition, sign in (("tokens_per_second", "pieces", -1), ("pnmi", "units", 1)):
        ours, theirs = (
            rows.value(s, metric=metric, condition=condition)
            for s in ("mfcc_malcomx", "mfcc_kmeans")
        )
        assert sign * (ours - theirs) > 0
