# A network of two hidden layers on the centre frame, exactly as smp sees it.
include: [parts/vowel_spectrum]

baselines: [smp]

model: !new:network.TwoLayers
    n_epochs: 10
    seed: !ref <seed>
