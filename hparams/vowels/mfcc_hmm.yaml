# A left-to-right GMM-HMM for each vowel, on MFCC.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common, parts/gmm_hmm]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_mels: 24                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 13                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
deltas: true                # true appends first and second time derivatives, tripling the features
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
n_states: 3                 # states in each class's left-to-right HMM; more follow finer timing
n_components: 1             # Gaussians in each state; more need more data
number_of_epochs: 5         # the most passes of EM over the training data

# Turns each vowel token into a sequence of MFCC frames, 10 ms apart.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
        context: false  # neighbouring frames are not appended
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    speech_range_db: null  # every frame counts, however quiet
    in_context: true  # windows at the vowel's edges see the audio around it
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    f_max: !ref <f_max>
