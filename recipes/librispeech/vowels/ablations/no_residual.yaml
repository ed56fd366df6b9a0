# smp_paper, ignoring what the atoms leave of a token.
include: [vowels/smp_paper]

model: !new:smp_speechbrain.PaperSMPClassifier
    n_clusters: !ref <n_clusters>
    n_components: !ref <n_components>
    n_atoms: !ref <n_atoms>
    stop_fraction: !ref <stop_fraction>
    seed: !ref <seed>
