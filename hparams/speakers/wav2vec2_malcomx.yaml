# MALCOM X on early hidden layers of a pretrained wav2vec 2.0 encoder. It has the universal
# background model (UBM) of wav2vec2_ubm, so the difference between the two shows what the hidden
# paths add. It downloads the encoder, so it runs only when --systems names it.
# --wav2vec2_source NAME_OR_FOLDER chooses another encoder.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/malcomx_speakers, parts/speaker_wav2vec2]

baselines: [smp_malcomx, wav2vec2_ubm]  # the report tests this system against these, if they ran
