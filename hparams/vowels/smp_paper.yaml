# SMP/EM with the paper's algorithm and sizes. The paper's raw power is compression: 1.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm]

n_mels: 32
win_length: 25
compression: 0.2

n_clusters: 4
n_components: 4
stop_fraction: 0.05

number_of_epochs: 8
tolerance: 0.001

front_end: !new:smp_speechbrain.TokenSpectra
    f_max: null
    pitch_warp: 0
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    compression: !ref <compression>

model: !new:smp_speechbrain.PaperSMPClassifier
    n_clusters: !ref <n_clusters>
    n_components: !ref <n_components>
    stop_fraction: !ref <stop_fraction>
    seed: !ref <seed>
