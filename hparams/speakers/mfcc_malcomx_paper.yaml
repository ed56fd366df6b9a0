# MALCOM X as Hogden and Scovel's paper gives it, on the MFCC of mfcc_gmm. Each speaker has their
# own Gaussians and continuity map, with no background model and no adaptation. The paper gives no
# features or sizes, so the values here are this package's. docs/methods.md says how the path's
# prior and the training differ from the paper's.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/speaker_mfcc]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_mels: 64                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 48                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 4             # Gaussians for each speaker; more need more speech
covariance: full            # diagonal or full; full models correlations, and needs more data
shrinkage: 200              # imagined frames of the pooled covariance that each Gaussian gets; 0 is
                            # the paper's maximum likelihood
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
cutoff_hz: 8.0              # Hz above which the path has little energy; lower makes it smoother
solver_steps: 5             # L-BFGS steps to find each path; more are slower and more exact
number_of_epochs: 8         # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame

# One MALCOM X for each speaker, scored along its best path (Eq. 11). The best score wins (Eq. 14).
model: !new:smp_speechbrain.PaperMalcomSpeakers
    template: !new:smp_speechbrain.MalcomX  # copied and trained for each speaker
        frame_rate_hz: !ref 1000 / <hop_length>  # frames a second
        n_components: !ref <n_components>
        covariance: !ref <covariance>
        shrinkage: !ref <shrinkage>
        variance_floor: !ref <variance_floor>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        solver_steps: !ref <solver_steps>
        seed: !ref <seed>
