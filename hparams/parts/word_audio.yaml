# How an isolated word is found in its recording, and made to sound alike in every channel. The front
# end must pass on these keys.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

remove_mean: 0.5            # share of each recording's mean frame that is subtracted. 1 removes a
                            # fixed channel, but also some of a short word itself
speech_range_db: 30         # frames more than this many dB below the peak are cut off the word's
                            # ends
margin_seconds: 0.08        # kept on either side of the word; more keeps weaker consonants
noise_floor_db: 35          # a fixed noise is added this far under the speech; less hides more

# Finds the word above the recording's own noise, and leaves out clicks and breaths.
word_detector: !new:smp_speechbrain.WordDetector
    margin_seconds: !ref <margin_seconds>
