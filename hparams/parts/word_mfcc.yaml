# The MFCC front end for isolated words.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 24                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 9                   # cepstral coefficients, at most n_mels; more keep finer spectral detail
deltas: true                # true appends first and second time derivatives, tripling the features
remove_mean: true           # true subtracts each recording's mean frame, removing a fixed channel
speech_range_db: 30         # frames more than this many dB below the peak are cut off the word's
                            # ends

# Turns a word into frames of SpeechBrain's MFCC, 10 ms apart.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
        context: false  # neighbouring frames are not appended
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    trim: true  # silence is cut off the ends, and pauses are kept
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    remove_mean: !ref <remove_mean>
    speech_range_db: !ref <speech_range_db>
