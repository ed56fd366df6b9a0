# The baseline tokenizer: a frame's unit is its nearest k-means centre.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/unit_mfcc, parts/em]

n_mfcc: 13                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 64            # units, one for each centre; more tell finer sounds apart
vocab_size: 512             # SentencePiece pieces that runs of units are merged into; more give
                            # shorter sequences
number_of_epochs: 30        # the most passes of k-means over the training data

# Gives each frame a unit, collapses repeats, and merges the units into SentencePiece pieces.
model: !new:smp_speechbrain.SpeechTokenizer
    model: !new:smp_speechbrain.KMeans  # assigns a unit to each frame
        n_components: !ref <n_components>
        seed: !ref <seed>
    vocab_size: !ref <vocab_size>
