# Each frame's most probable MALCOM X component, given the path around it.
seed: 0
sample_rate: 16000

n_mels: 24
n_mfcc: 13
deltas: false
remove_mean: true

n_components: 64
vocab_size: 512

n_dimensions: 8
cutoff_hz: 8.0

number_of_epochs: 15
tolerance: 0.001

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC
        context: false
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    speech_range_db: null
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    remove_mean: !ref <remove_mean>

model: !new:smp_speechbrain.SpeechTokenizer
    model: !new:smp_speechbrain.MalcomX
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        seed: !ref <seed>
    vocab_size: !ref <vocab_size>
