# The front end of SMP/EM for vowels: the log-mel spectrum at the vowel's centre, normalised for the
# speaker.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common, parts/vowel_normalisation]

n_mels: 20                  # mel bands in the spectrum; more resolve finer detail
win_length: 50              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
estimate_noise: true        # true estimates noise from a recording's quietest frames, so that the
                            # model can allow for noise that training lacked

# Turns each vowel token into one spectrum of unit power.
front_end: !new:smp_speechbrain.TokenSpectra
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    pitch_warp: !ref <pitch_warp>
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>
    estimate_noise: !ref <estimate_noise>
