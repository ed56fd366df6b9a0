# The hidden path of a word: it stays near that word's own mean path through the continuity map.

n_dimensions: 4             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
cutoff_hz: 12.0             # Hz above which the path has little energy; lower makes it smoother
n_mean_points: 8            # points on each word's mean path, which is stretched to the recording's
                            # length; 1 cannot tell a word from its reverse
margin_seconds: 0.03        # kept on either side of the word. The mean path is stretched over it
                            # too, so it is short
solver_steps: 5             # L-BFGS steps to find each path; more are slower and more exact
number_of_epochs: 5         # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame
