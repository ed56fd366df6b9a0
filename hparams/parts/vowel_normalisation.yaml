# Speaker normalisation for vowels, by their pitch and by the speech around them. The front end must
# pass on these keys.

pitch_warp: 0.25            # F0-based vocal tract length normalisation (VTLN): frequencies are
                            # scaled by (F0 / 180 Hz) to this power; 0 is off
warp_doubt: 0.0             # above 0, scores are averaged with those at warps this share lower and
                            # higher, such as 0.06; 0 scores one warp
voice_seconds: 3.0          # seconds on either side of a vowel whose long-term spectrum is used to
                            # normalise for speaker and microphone; 0 is off

# Subtracts from each vowel what the long-term spectrum around it predicts (see voice_seconds).
transform: !new:smp_speechbrain.VoiceNormalizer
