# The settings that every system has.

seed: 0                     # seeds the random start of training; the same seed gives the same model
sample_rate: 16000          # Hz; audio above this rate is resampled to it, and lower rates are kept
