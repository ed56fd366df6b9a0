# A tokenizer in which a frame's unit is its most probable MALCOM X Gaussian, given the smooth
# hidden path through the frames around it.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/unit_mfcc, parts/continuity_map]

n_mfcc: 13                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 64            # units, one for each Gaussian; more tell finer sounds apart
vocab_size: 512             # SentencePiece pieces that runs of units are merged into; more give
                            # shorter sequences
n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
number_of_epochs: 15        # the most passes of EM over the training data

# Gives each frame a unit, collapses repeats, and merges the units into SentencePiece pieces.
model: !new:smp_speechbrain.SpeechTokenizer
    model: !new:smp_speechbrain.MalcomX  # the Gaussians and their continuity map
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        seed: !ref <seed>
    vocab_size: !ref <vocab_size>
