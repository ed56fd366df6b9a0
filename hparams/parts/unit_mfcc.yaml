# The MFCC front end for discrete speech units.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 24                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 13                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
deltas: false               # true appends first and second time derivatives, tripling the features
remove_mean: true           # true subtracts each recording's mean frame, removing a fixed channel

# Turns audio into frames of SpeechBrain's MFCC, 10 ms apart.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
        context: false  # neighbouring frames are not appended
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    speech_range_db: null  # every frame counts, however quiet
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    remove_mean: !ref <remove_mean>
