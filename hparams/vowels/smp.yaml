# The default SMP/EM on the centre frame.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm, mfcc_best, mfcc_warped]
featured: true

n_mels: 20
win_length: 50
f_max: 5500
pitch_warp: 0.25
warp_doubt: 0.06
voice_seconds: 3.0
estimate_noise: true

n_atoms: 20
min_gain: 0.5
n_clusters: 4
tokens_per_cluster: 1500
n_components: 1
shrinkage: 40
ridge: 0.35

number_of_epochs: 4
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

model: !new:smp_speechbrain.SMPClassifier
    n_atoms: !ref <n_atoms>
    min_gain: !ref <min_gain>
    n_clusters: !ref <n_clusters>
    tokens_per_cluster: !ref <tokens_per_cluster>
    n_components: !ref <n_components>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
