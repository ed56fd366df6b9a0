# MFCC with smp's pitch and voice normalisation: the control that shows what the atoms themselves add.
seed: 0
sample_rate: 16000
baselines: [mfcc_best]

n_mels: 24
n_mfcc: 16
win_length: 50
f_max: 5500
pitch_warp: 0.25
warp_doubt: 0.06
voice_seconds: 3.0

n_components: 2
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
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>

transform: !new:smp_speechbrain.VoiceNormalizer

model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
