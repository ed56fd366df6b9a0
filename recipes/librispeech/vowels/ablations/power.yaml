# smp_paper on the power spectrum, without the logarithm.
include: [vowels/smp_paper]

compression: 1.0
