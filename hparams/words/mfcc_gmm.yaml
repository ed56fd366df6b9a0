# A mixture for each word, blind to the order of the frames.
seed: 0
sample_rate: 16000

n_mels: 24
n_mfcc: 9
deltas: true
remove_mean: true
speech_range_db: 30

n_components: 16
covariance: diagonal
shrinkage: 1000

number_of_epochs: 10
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

model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    seed: !ref <seed>
