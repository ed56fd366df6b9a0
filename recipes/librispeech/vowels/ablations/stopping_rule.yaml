# smp_paper with the paper's stopping rule, in place of a fixed number of atoms.
include: [vowels/smp_paper]

n_atoms: 24
stop_fraction: 0.05
