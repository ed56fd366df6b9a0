"""What a phonetician measures of vowel tokens: context, formants, overlap and doubtful labels."""
