# A network of two hidden layers on seven frames, exactly as smp_segment sees them.
include: [vowels/smp_segment]

baselines: [smp_segment]
featured: false
mmi_epochs: 0

model: !new:network.TwoLayers
    n_epochs: 20
    seed: !ref <seed>
