# A tuned baseline: regularised full-covariance Gaussians on the MFCC of the centre frame.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/vowel_mfcc, parts/gmm_classifier]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_mfcc: 16                  # cepstral coefficients after c0, under n_mels; more keep finer detail
win_length: 50              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
pitch_warp: 0.0             # F0-based vocal tract length normalisation (VTLN): frequencies are
                            # scaled by (F0 / 180 Hz) to this power; 0 is off
n_components: 8             # the most Gaussians in each class's mixture; more need more data
tokens_per_component: 28    # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
number_of_epochs: 8         # the most passes of EM over the training data

# Turns each vowel token into the MFCC of its centre frame.
front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    pitch_warp: !ref <pitch_warp>
