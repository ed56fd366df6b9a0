# The GMM-UBM back end for speakers. One Gaussian mixture, the universal background model (UBM), is
# trained on everybody, and each speaker is a maximum a posteriori (MAP) adaptation of it. It works
# with any front end.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_components: 32            # the most Gaussians in the UBM; more need more data and time
frames_per_component: 1000  # training frames that each Gaussian needs, so a small corpus gets fewer
                            # than n_components; 0 always gives n_components
covariance: full            # diagonal or full; full models correlations, and needs more data
shrinkage: 200              # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
number_of_epochs: 3         # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame
relevance: 8                # MAP relevance factor: the frames that move a mean half way from the
                            # UBM to the speaker's own; more keeps speakers nearer the UBM
offset_scale: 0.8           # share of a speaker's offsets from the UBM's means that is expected to
                            # recur in another recording; 1 is textbook MAP
session_share: 0.6          # from 0 (off) to 1: how far scoring ignores the kinds of difference
                            # that also occur between two stretches of one person's speech
weight_scale: 0.4           # weight in the score of the adapted mixture weights; 0 ignores them
top_k: 0                    # above 0, each speaker's mixture rescores this many best Gaussians of
                            # each frame; 0 keeps the UBM's posteriors, which is faster
spread_scale: 0.1           # weight in the score of each speaker's residual covariance; 0 is off
acoustic_scale: 0.25        # power on the densities when frames are assigned to Gaussians; below 1
                            # it softens the posteriors
persistence: 0.3            # makes a long-held sound count less (burstiness weighting): a frame's
                            # weight is divided by 1 + this × the like frames nearby; 0 is off
reach: 25                   # frames on either side that burstiness weighting counts as nearby

# The universal background model (UBM): one Gaussian mixture of everybody's speech.
universal: !new:smp_speechbrain.GaussianMixture
    n_components: !ref <n_components>
    frames_per_component: !ref <frames_per_component>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>

# The back end, which enrols speakers and scores recordings against them. A score adds up the terms,
# each of which is a log-likelihood ratio of the speaker to the UBM.
model: !new:smp_speechbrain.GMMBackEnd
    universal: !ref <universal>
    acoustic_scale: !ref <acoustic_scale>
    persistence: !ref <persistence>
    reach: !ref <reach>
    terms:
        - !new:smp_speechbrain.MapMeans  # the speaker's MAP-adapted means
            relevance: !ref <relevance>
            offset_scale: !ref <offset_scale>
            session_share: !ref <session_share>
        - !new:smp_speechbrain.MapWeights  # how often the speaker uses each Gaussian
            weight_scale: !ref <weight_scale>
        - !new:smp_speechbrain.TopKMixture  # if top_k > 0, replaces the two terms above
            top_k: !ref <top_k>
        - !new:smp_speechbrain.ResidualCovariance  # the frames' scatter around the means
            spread_scale: !ref <spread_scale>
