# MFCC with the speaker normalisation of smp. This control shows what the atoms themselves add.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/vowel_mfcc, parts/vowel_normalisation, parts/gmm_classifier]

baselines: [mfcc_best]      # the report tests the difference from these, if they ran

n_mfcc: 16                  # cepstral coefficients after c0, under n_mels; more keep finer detail
win_length: 50              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
n_components: 8             # the most Gaussians in each class's mixture; more need more data
tokens_per_component: 40    # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
number_of_epochs: 8         # the most passes of EM over the training data

# Turns each vowel token into the MFCC of its centre frame, after VTLN.
front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    pitch_warp: !ref <pitch_warp>
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>
