# Plain MALCOM on quantised frames.
seed: 0
sample_rate: 16000

n_mels: 40
n_mfcc: 20
win_length: 50

n_components: 64
n_dimensions: 8
cutoff_hz: 8.0

reach: 10

number_of_epochs: 12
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

transform: !new:smp_speechbrain.KMeans
    n_components: !ref <n_components>
    seed: !ref <seed>

model: !new:smp_speechbrain.Surprise
    model: !new:smp_speechbrain.Malcom
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
    reach: !ref <reach>
