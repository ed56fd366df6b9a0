# mfcc_segment with the speaker normalisation of smp_segment. Both are refined alike.
include: [vowels/mfcc_segment]

baselines: [smp_segment]
pitch_warp: 0.25
voice_seconds: 3.0
