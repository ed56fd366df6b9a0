"""Vowels in a phonetician's order: down the front of the vowel chart, and up the back."""

import unicodedata
from collections.abc import Iterable

# Each string goes once round the chart. Diphthongs stand near where they start.
ARPABET = "iy ih ey eh ae aw ay aa ah ax axr er ix ao oy ow uh uw ux"
HILLENBRAND = "iy ih ei eh ae ah aw uh er oa oo uw"  # its ah is "hod", aw "hawed" and uh "hud"
IPA = "i y ɪ ʏ e ø ɛ œ æ a ɶ ɐ ɑ ɒ ʌ ɜ ɝ ə ɚ ɞ ɘ ɵ ɔ ɤ o ʊ ɯ u ʉ ɨ"


def chart_order(labels: Iterable[str]) -> list[str] | None:
    """The labels in order, or None unless all are vowels of one known alphabet.

    >>> chart_order(["UW1", "aa", "iy"]), chart_order(["uː", "ã", "i", "aɪ"])
    (['iy', 'aa', 'UW1'], ['i', 'aɪ', 'ã', 'uː'])
    >>> chart_order(["FLEECE", "GOOSE"])
    """
    labels = sorted(labels)
    without_stress = {label: label.lower().rstrip("012") for label in labels}
    first_letters = {
        label: unicodedata.normalize("NFD", label).lstrip("ˈˌ")[:1] for label in labels
    }
    alphabets = (ARPABET, without_stress), (HILLENBRAND, without_stress), (IPA, first_letters)
    for alphabet, symbols in alphabets:
        places = {symbol: place for place, symbol in enumerate(alphabet.split())}
        if all(symbol in places for symbol in symbols.values()):
            return [label for _, label in sorted((places[symbols[own]], own) for own in labels)]
    return None
