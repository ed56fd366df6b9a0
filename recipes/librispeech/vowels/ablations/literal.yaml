# The paper read literally: the power spectrum, its stopping rule, and no residual.
include: [no_residual.yaml]

compression: 1.0
n_atoms: 24
stop_fraction: 0.05
