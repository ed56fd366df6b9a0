# The MALCOM X back end for speakers: the GMM-UBM, with two more score terms that follow smooth
# hidden paths through a recording. It works with any front end whose file sets hop_length, the ms
# from one frame to the next.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/ubm]

n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
cutoff_hz: 8.0              # Hz above which the path has little energy; lower makes it smoother
solver_steps: 5             # L-BFGS steps to find each path; more are slower and more exact
map_epochs: 2               # the most epochs that train the continuity map, after the UBM
bias_scale: 0.5             # how far each speaker's map favours the Gaussians that they use more
                            # than other people do; 0 gives everybody the same map
path_weight: 3.0            # multiplies the frames' weights against the path's prior; more lets the
                            # path follow the frames more closely
realign: false              # true finds each path with the speaker's own means, and replaces
                            # MapMeans too, which is slower; false finds it with the UBM's
shortlist: 5                # in identification, paths are scored for only this many best speakers;
                            # more are slower. Verification does not use it
beam: null                  # nats a frame; a speaker who is further behind the best without paths
                            # is left off the shortlist. More is slower, and null leaves nobody off
n_drift: 24                 # the drift lets the Gaussians' means wander slowly during a recording,
                            # in this many shared directions and as many of the speaker's; 0 is off
drift_spacing: 25           # frames between the points that fix the drift; fewer let it move faster
drift_epochs: 4             # the most epochs that learn the drift's shared directions

# The UBM with a continuity map, which gives the mixture's weights at each point of a path.
malcom: !new:smp_speechbrain.MalcomX
    mixture: !ref <universal>
    frame_rate_hz: !ref 1000 / <hop_length>  # frames a second
    acoustic_scale: !ref <acoustic_scale>
    n_dimensions: !ref <n_dimensions>
    cutoff_hz: !ref <cutoff_hz>
    solver_steps: !ref <solver_steps>

# The back end, which enrols speakers and scores recordings against them. A score adds up the terms,
# each of which is a log-likelihood ratio of the speaker to the UBM.
model: !new:smp_speechbrain.GMMBackEnd
    universal: !ref <malcom>
    acoustic_scale: !ref <acoustic_scale>
    persistence: !ref <persistence>
    reach: !ref <reach>
    shortlist: !ref <shortlist>
    beam: !ref <beam>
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
        - !apply:smp_speechbrain.path_term  # MALCOM X's moving weights, in place of MapWeights
            realign: !ref <realign>
            bias_scale: !ref <bias_scale>
            path_weight: !ref <path_weight>
        - !new:smp_speechbrain.MeanPath  # the drift: a slow offset of the means
            n_drift: !ref <n_drift>
            drift_spacing: !ref <drift_spacing>
