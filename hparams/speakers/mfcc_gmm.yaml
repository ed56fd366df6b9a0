# An independent mixture for each speaker.
seed: 0
sample_rate: 16000

n_mels: 64
n_mfcc: 48
deltas: false
win_length: 64
hop_length: 20
speech_range_db: 25

n_components: 4
covariance: full
shrinkage: 200
variance_floor: 0.01

number_of_epochs: 4
tolerance: 0.01

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC
        context: false
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    hop_length: !ref <hop_length>
    speech_range_db: !ref <speech_range_db>

model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>
