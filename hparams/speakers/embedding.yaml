# The baseline for smp_fusion: a pretrained neural embedding alone, with cosine scoring. It downloads
# the embedding, so it runs only when --systems names it. --embedding_source NAME_OR_FOLDER chooses
# another.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/speaker_embedding]

baselines: [mfcc_ubm]       # the report tests the difference from these, if they ran

# Finds the speech that the embedding hears, as in smp_fusion. The frames themselves are not used.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.BandFeatures  # these accept telephone audio too
        features: !name:smp_speechbrain.LogMel  # the cheapest of features
    sample_rate: !ref <sample_rate>
    n_mels: 1  # as few as there can be
    hop_length: 20  # ms from one decision about speech to the next
    speech_range_db: 35  # frames more than this many dB below the speech's peak are no speech
    detector: !new:smp_speechbrain.SpeechDetector  # a neural voice activity detector

# Compares a recording's embedding with each speaker's mean embedding.
model: !new:smp_speechbrain.EmbeddingBackEnd
