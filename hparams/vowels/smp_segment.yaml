# The whole vowel through time-frequency atoms.
seed: 0
sample_rate: 16000
baselines: [mfcc_segment]
featured: true

n_mels: 16
win_length: 40
f_max: 5500
n_frames: 7
span: 1.2
pitch_warp: 0.25
warp_doubt: 0.06
voice_seconds: 3.0

n_atoms: 48
min_gain: 0.5
n_clusters: 1
shrinkage: 150
ridge: 0.5

number_of_epochs: 8
tolerance: 0.001

front_end: !new:smp_speechbrain.TokenSpectra
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    f_max: !ref <f_max>
    n_frames: !ref <n_frames>
    span: !ref <span>
    pitch_warp: !ref <pitch_warp>
    warp_doubt: !ref <warp_doubt>
    voice_seconds: !ref <voice_seconds>

transform: !new:smp_speechbrain.VoiceNormalizer

model: !new:smp_speechbrain.SMPClassifier
    n_atoms: !ref <n_atoms>
    min_gain: !ref <min_gain>
    n_clusters: !ref <n_clusters>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    n_frames: !ref <n_frames>
    seed: !ref <seed>
