# PLDA on linear cepstra. Python files beside this one can be named by !new:.

# The shared files that this one starts from: here, `seed` and `sample_rate`.
include: [parts/common]

n_cepstra: 40  # cepstral coefficients in a frame; more keep finer spectral detail
n_voices: 20   # dimensions in which speakers may differ, at most one less than the speakers

# Turns audio into frames.
front_end: !new:linear_cepstra.LinearCepstra
    sample_rate: !ref <sample_rate>
    n_cepstra: !ref <n_cepstra>

# Enrols speakers, and scores recordings against them.
model: !new:plda_back_end.PLDABackEnd
    n_voices: !ref <n_voices>
