"""The rates and lengths of audio that are accepted."""

from smp_speechbrain.errors import InputError

MIN_SECONDS = 0.05
MAX_SECONDS = 4 * 3600
MIN_SAMPLE_RATE = 4_000
MAX_SAMPLE_RATE = 384_000
MAX_SAMPLES = 1_500_000_000  # over all channels; four hours of 48 kHz stereo fit
MAX_AMPLITUDE = 2.0**32  # float files on an integer scale fit
MAX_OVERSHOOT_SECONDS = 0.5  # how far a segment may end past its recording, as in Kaldi


def check_rate(rate: int, name: str) -> None:
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise InputError(
            f"{name}: sampled at {rate} Hz, outside the limits of {MIN_SAMPLE_RATE} to "
            f"{MAX_SAMPLE_RATE} Hz. Export it at 16000 Hz."
        )


def check_duration(seconds: float, name: str) -> None:
    """Refuse audio that is too short to analyse."""
    if seconds < MIN_SECONDS - 1e-9:
        raise InputError(
            f"{name}: too short, at {1000 * seconds:.0f} ms. "
            f"Give at least {1000 * MIN_SECONDS:.0f} ms of audio, or leave it out."
        )


def check_length(frames: int, channels: int, rate: int, name: str, is_whole: bool = True) -> None:
    """Refuse audio that is too short or too long. Unless `is_whole`, more frames may follow."""
    if is_whole:
        check_duration(frames / rate, name)
    samples = frames * channels
    if frames > MAX_SECONDS * rate or samples > MAX_SAMPLES:
        amount = f"{frames / rate / 3600:.1f} hours and {samples:,} samples"
        raise InputError(
            f"{name}: {amount if is_whole else 'its first ' + amount} pass the limit of "
            f"{MAX_SECONDS // 3600} hours or {MAX_SAMPLES:,} samples. Cut it into shorter files."
        )
