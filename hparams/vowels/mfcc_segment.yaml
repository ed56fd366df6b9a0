# The whole vowel, as the trajectories of its MFCC and its duration.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/vowel_mfcc, parts/vowel_normalisation, parts/gmm_classifier, parts/mmi]

baselines: [mfcc_best]      # the report tests the difference from these, if they ran

n_mfcc: 12                  # cepstral coefficients after c0, under n_mels; more keep finer detail
win_length: 40              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
n_frames: 7                 # frames taken at even steps across the vowel; more follow faster change
span: 1.2                   # share of the vowel's duration that those frames cover; above 1 they
                            # reach into the neighbouring sounds
n_cosines: 4                # cosines that describe each coefficient's trajectory; more follow
                            # faster change
pitch_warp: 0.0             # F0-based vocal tract length normalisation (VTLN): frequencies are
                            # scaled by (F0 / 180 Hz) to this power; 0 is off
voice_seconds: 0.0          # seconds on either side of a vowel whose long-term spectrum is used to
                            # normalise for speaker and microphone; 0 is off
n_components: 8             # the most Gaussians in each class's mixture; more need more data
tokens_per_component: 200   # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
shrinkage: 150              # imagined tokens of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.4                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 4         # the most passes of EM over the training data

# Turns each vowel token into one vector: the cosine weights of each trajectory, and the log
# duration.
front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    n_frames: !ref <n_frames>
    span: !ref <span>
    n_cosines: !ref <n_cosines>
    pitch_warp: !ref <pitch_warp>
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>
