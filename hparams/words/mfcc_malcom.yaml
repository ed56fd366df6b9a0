# Plain MALCOM for each word, on frames quantised by one codebook.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm]

n_mels: 24
n_mfcc: 9
deltas: true
remove_mean: false
speech_range_db: 30

n_components: 64

n_dimensions: 4
cutoff_hz: 12.0
n_mean_points: 8
solver_steps: 5

number_of_epochs: 5
tolerance: 0.01

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC
        context: false
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    trim: true
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    remove_mean: !ref <remove_mean>
    speech_range_db: !ref <speech_range_db>

transform: !new:smp_speechbrain.KMeans
    n_components: !ref <n_components>
    seed: !ref <seed>

model: !new:smp_speechbrain.WordModels
    template: !new:smp_speechbrain.Malcom
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        n_mean_points: !ref <n_mean_points>
        solver_steps: !ref <solver_steps>
