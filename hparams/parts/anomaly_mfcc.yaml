# The MFCC front end for finding temporal anomalies, such as cuts and shuffled frames.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 40                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 20                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
win_length: 50              # ms in the analysis window; longer resolves frequency, and blurs time

# Turns audio into frames of SpeechBrain's MFCC, 10 ms apart.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
        context: false  # neighbouring frames are not appended
        deltas: false  # no time derivatives
        n_mfcc: !ref <n_mfcc>
    speech_range_db: null  # every frame counts, however quiet
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
