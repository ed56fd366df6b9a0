# A control: one shrunk Gaussian a vowel on the PCA projection of smp's spectrum.
seed: 0
sample_rate: 16000
baselines: [smp]

n_mels: 20
win_length: 50
f_max: 5500
pitch_warp: 0.25
warp_doubt: 0.06
voice_seconds: 3.0
estimate_noise: true

n_dimensions: 16
shrinkage: 40
ridge: 0.5

number_of_epochs: 8
tolerance: 0.001

front_end: !new:smp_speechbrain.TokenSpectra
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    pitch_warp: !ref <pitch_warp>
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>
    estimate_noise: !ref <estimate_noise>

transform: !new:smp_speechbrain.VoiceNormalizer

model: !new:smp_speechbrain.ProjectedClassifier
    method: pca
    n_dimensions: !ref <n_dimensions>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
