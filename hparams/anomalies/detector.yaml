# The model for `inspect`: MALCOM X's jitter and the abruptness of change, weighed by a
# classifier that learns from disordered copies of the training speech.
seed: 0
sample_rate: 16000

n_mels: 64
n_mfcc: 64
win_length: 36

n_components: 64
n_dimensions: 8
cutoff_hz: 8.0

n_features: 20
reach: 10
n_cue_components: 4
shrinkage: 300

number_of_epochs: 8
tolerance: 0.001

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC
        context: false
        deltas: false
        n_mfcc: !ref <n_mfcc>
    speech_range_db: null
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>

model: !new:smp_speechbrain.DisorderDetector
    model: !new:smp_speechbrain.MalcomX
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        seed: !ref <seed>
    classifier: !new:smp_speechbrain.GaussianClassifier
        covariance: full
        n_components: !ref <n_cue_components>
        shrinkage: !ref <shrinkage>
        seed: !ref <seed>
    n_features: !ref <n_features>
    reach: !ref <reach>
