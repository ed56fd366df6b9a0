# The whole vowel as MFCC trajectories and its duration.
seed: 0
sample_rate: 16000
baselines: [mfcc_best]

n_mels: 24
n_mfcc: 12
win_length: 40
f_max: 5500
n_frames: 7
span: 1.2
n_cosines: 4
pitch_warp: 0.0
warp_doubt: 0.0
voice_seconds: 0.0

n_components: 1
covariance: full
shrinkage: 150
ridge: 0.4

number_of_epochs: 8
tolerance: 0.001

front_end: !new:smp_speechbrain.TokenCepstra
    features: !name:speechbrain.lobes.features.MFCC
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_mfcc: !ref <n_mfcc>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    n_frames: !ref <n_frames>
    span: !ref <span>
    n_cosines: !ref <n_cosines>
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
