# The MFCC front end for speakers.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 128                 # mel bands in the spectrum; more resolve finer detail
n_mfcc: 96                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
deltas: false               # true appends first and second time derivatives, tripling the features
win_length: 64              # ms in the analysis window; a long one resolves the voice's harmonics
hop_length: 20              # ms from one frame to the next; shorter gives more frames, and is
                            # slower
speech_range_db: 35         # frames more than this many dB below the speech's peak are ignored

# Turns audio into frames of SpeechBrain's MFCC, and marks the frames that are speech.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
        context: false  # neighbouring frames are not appended
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    hop_length: !ref <hop_length>
    speech_range_db: !ref <speech_range_db>
    detector: !new:smp_speechbrain.SpeechDetector  # a neural voice activity detector
