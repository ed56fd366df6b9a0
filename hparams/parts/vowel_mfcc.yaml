# The MFCC front end for vowels: one frame, at the vowel's centre.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 24                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 12                  # cepstral coefficients after c0, under n_mels; more keep finer detail
win_length: 25              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: null                 # Hz at the top of the highest mel band; null takes the whole band

# Turns each vowel token into the MFCC of its centre frame.
front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC  # computes each frame's features
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
