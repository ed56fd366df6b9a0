# The hidden path of MALCOM and MALCOM X. It moves smoothly through a learned space, the continuity
# map, and its position sets the probability of each code or Gaussian.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/em]

n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
cutoff_hz: 8.0              # Hz above which the path has little energy; lower makes it smoother
