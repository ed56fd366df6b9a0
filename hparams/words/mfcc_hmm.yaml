# Left-to-right HMMs with Gaussian emissions on MFCC.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm]

n_mels: 24
n_mfcc: 9
deltas: true
remove_mean: true
speech_range_db: 30

n_states: 8
n_components: 1
covariance: diagonal
shrinkage: 1000
ridge: 0.0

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

model: !new:smp_speechbrain.HMMClassifier
    emissions: !new:smp_speechbrain.GaussianClassifier
        n_components: !ref <n_components>
        covariance: !ref <covariance>
        shrinkage: !ref <shrinkage>
        ridge: !ref <ridge>
        seed: !ref <seed>
    n_states: !ref <n_states>
