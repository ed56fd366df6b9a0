# SMP/EM on the whole vowel, with Gabor atoms that span both time and frequency. After EM, the
# atoms and Gaussians are refined discriminatively.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common, parts/vowel_normalisation, parts/em, parts/mmi]

baselines: [mfcc_segment]   # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_mels: 16                  # mel bands in the spectrum; more resolve finer detail
win_length: 40              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
n_frames: 7                 # frames taken at even steps across the vowel; more follow faster change
span: 1.2                   # share of the vowel's duration that those frames cover; above 1 they
                            # reach into the neighbouring sounds
n_atoms: 48                 # the most Gabor atoms for each cluster; more describe finer detail
min_gain: 0.5               # nats that an atom must add to the total log-likelihood of its
                            # cluster's tokens; more keeps fewer atoms
n_clusters: 1               # the most clusters (sets of atoms) in a class; more need more data
n_components: 8             # the most Gaussians in each cluster; more need more data
tokens_per_component: 200   # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
shrinkage: 150              # imagined tokens of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.5                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 4         # the most passes of EM over the training data

# Turns each vowel token into one vector of n_frames log-mel spectra, which also carries its
# duration.
front_end: !new:smp_speechbrain.TokenSpectra
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    n_frames: !ref <n_frames>
    span: !ref <span>
    pitch_warp: !ref <pitch_warp>
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>

# Learns each vowel's Gabor atoms together with the Gaussians of their coefficients.
model: !new:smp_speechbrain.SMPClassifier
    n_atoms: !ref <n_atoms>
    min_gain: !ref <min_gain>
    n_clusters: !ref <n_clusters>
    n_components: !ref <n_components>
    tokens_per_component: !ref <tokens_per_component>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    n_frames: !ref <n_frames>
    seed: !ref <seed>
