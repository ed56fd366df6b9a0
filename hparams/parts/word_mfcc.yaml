# The MFCC front end for isolated words.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_audio]

n_mels: 24                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 12                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
deltas: true                # true appends first and second time derivatives, tripling the features

# Turns a word into frames of SpeechBrain's MFCC, 10 ms apart.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.NoiseFloor  # covers whatever is very faint
        noise_floor_db: !ref <noise_floor_db>
        features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
            context: false  # neighbouring frames are not appended
            n_mfcc: !ref <n_mfcc>
            deltas: !ref <deltas>
    detector: !ref <word_detector>
    trim: true  # only the word and its margins are kept
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    remove_mean: !ref <remove_mean>
    speech_range_db: !ref <speech_range_db>
