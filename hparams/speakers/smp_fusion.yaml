# A pretrained neural embedding, joined with smp_ubm. The embedding holds up across sessions, and the
# atoms are sharper on short clips within one. It downloads the embedding, so it runs only when
# --systems names it. --embedding_source NAME_OR_FOLDER chooses another.

# The shared files that this one starts from. A key below replaces theirs.
include: [speakers/smp_ubm, parts/speaker_embedding]

baselines: [embedding, smp_ubm]  # the report tests the difference from these, if they ran
