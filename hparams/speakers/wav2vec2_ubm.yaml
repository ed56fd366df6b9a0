# A GMM-UBM on early hidden layers of a pretrained wav2vec 2.0 encoder. Each speaker is adapted from
# one universal background model (UBM). It downloads the encoder, so it runs only when --systems
# names it. --wav2vec2_source NAME_OR_FOLDER chooses another encoder.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/ubm, parts/speaker_wav2vec2]

baselines: [mfcc_ubm, smp_ubm]  # the report tests this system against these, if they ran
