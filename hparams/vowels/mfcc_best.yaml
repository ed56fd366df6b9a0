# The best Gaussian classifier on SpeechBrain's MFCC of the centre frame.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm]
featured: true

n_mels: 24
n_mfcc: 16
win_length: 50
f_max: 5500
pitch_warp: 0.0

n_components: 3
covariance: full
shrinkage: 100
ridge: 0.3

number_of_epochs: 8
tolerance: 0.001

front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    pitch_warp: !ref <pitch_warp>

model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
