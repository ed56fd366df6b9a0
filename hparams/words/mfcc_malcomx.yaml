# MALCOM X for each word, with a mean path that stretches to the word's length.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm, mfcc_hmm]
featured: true

n_mels: 24
n_mfcc: 9
deltas: true
remove_mean: true
speech_range_db: 30

n_components: 8
covariance: diagonal
shrinkage: 1000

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

model: !new:smp_speechbrain.WordModels
    template: !new:smp_speechbrain.MalcomX
        n_components: !ref <n_components>
        covariance: !ref <covariance>
        shrinkage: !ref <shrinkage>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        n_mean_points: !ref <n_mean_points>
        solver_steps: !ref <solver_steps>
        seed: !ref <seed>
