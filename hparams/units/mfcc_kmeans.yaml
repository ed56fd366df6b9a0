# The baseline tokenizer: each frame's nearest k-means centre.
seed: 0
sample_rate: 16000

n_mels: 24
n_mfcc: 13
deltas: false
remove_mean: true

n_components: 64
vocab_size: 512

number_of_epochs: 30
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
    model: !new:smp_speechbrain.KMeans
        n_components: !ref <n_components>
        seed: !ref <seed>
    vocab_size: !ref <vocab_size>
