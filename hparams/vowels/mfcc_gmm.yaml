# The SMP paper's baseline: 12 MFCC of the centre frame, and 16 diagonal Gaussians a vowel.
seed: 0
sample_rate: 16000

n_mels: 24
n_mfcc: 12
win_length: 25

n_components: 16
covariance: diagonal
variance_floor: 0.01

number_of_epochs: 20
tolerance: 0.001

front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>

model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>
