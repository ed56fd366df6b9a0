# smp_paper's spectrum and sizes, with smp's densities: each cluster is the Gaussian of all the
# tokens, changed along its own atoms.
include: [vowels/smp_paper]

model: !new:smp_speechbrain.SMPClassifier
    n_clusters: !ref <n_clusters>
    n_components: !ref <n_components>
    n_atoms: !ref <n_atoms>
    tokens_per_cluster: 0
    seed: !ref <seed>
