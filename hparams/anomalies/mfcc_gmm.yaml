# A mixture, whose score the order of the frames cannot change.
seed: 0
sample_rate: 16000

n_mels: 40
n_mfcc: 20
win_length: 50

n_components: 64

number_of_epochs: 30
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

model: !new:smp_speechbrain.Surprise
    model: !new:smp_speechbrain.GaussianMixture
        n_components: !ref <n_components>
        seed: !ref <seed>
