"""The fitted numbers behind word times, which `alignment.py` and `timing.py` apply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TimingWeights:
    """These were fitted on read English with whisper-small, and hold for base and tiny.

    A frame is 20 ms of encoder features, and a hop is 10 ms of loudness levels. A token's span is
    the stretch that DTW gives it. A gap lies between two words; a pause is quiet audio.
    """

    # Finding the centre and focus of a token's attention.
    span_margin: int = 10  # frames on each side of the span where attention still counts
    peak_radius: int = 7  # frames on each side of the peak that count towards the focus
    centre_radius: int = 20  # frames on each side of the peak that count towards the centre
    focus_heads: int = 3  # heads; only the sharpest count, as unlisted heads are mostly noise
    caption_zone: int = 35  # frames at the window's start that draw the first token's attention
    trusted_focus: float = 0.55  # a focus at which a first token in that zone is left there

    # Moving a token's start from DTW's boundary towards the centre of its attention.
    centre_pull: float = 0.6  # the share of the distance to the centre that the start moves
    max_centre_lead: int = 20  # hops; a centre further before the start counts as this far
    long_wait: int = 60  # hops; a centre further after the start follows a wait for the token
    lead_after_wait: int = 24  # hops before its centre that such a token starts
    max_token_letters: int = 12  # letters; a longer token counts as this long
    delay_per_previous_letter: int = 1  # hops later, for each letter of the token before
    advance_per_letter: float = 0.5  # hops earlier, for each letter of the token itself
    punctuation_delay: int = 8  # hops; a word is drawn out before a punctuation mark
    punctuation_delay_per_letter: int = 2  # hops more, for each letter of the token before

    # Correcting the lag of a model's attention, first by the model and then by the audio.
    lag: float = -4.5  # hops added to every time, as attention comes late
    tiny_lag: float = -16.0  # hops; tiny's heads come later still
    max_residual_lag: int = 15  # hops that are searched in each direction
    residual_lag_deviation: int = 3  # hops; the standard deviation of the Gaussian prior
    dip_width: int = 3  # hops over which a dip in loudness is averaged
    dip_context: int = 21  # hops over which the level around the dip is averaged
    min_dip_deviation: float = 1.0  # dB; dips in flatter audio are not scaled up

    # Snapping gaps to pauses.
    min_gap: int = 15  # hops; a shorter gap without a pause goes to the word before it
    midpoint_divisor: int = 200  # of twice the hops between a gap's and a pause's midpoints
    certain_pause: int = 50  # hops; a shorter pause far from every gap is a consonant's closure
    soft_onset: int = 2  # hops taken off a pause's end, as speech begins softly
    max_end_delay: int = 25  # hops that a word's end may move later to meet a pause
    max_start_advance: int = 15  # hops that a word's start may move earlier to meet a pause
    split_pause_distance: int = 25  # hops from a gap within which a second pause joins the first

    # Trimming a word that has absorbed music, or speech that got no words.
    letter_duration: int = 6  # hops that a letter usually takes
    word_overhead: int = 2  # letters added to each word's usual length
    max_stretch: int = 2  # times its usual length that a word may last
    stretch_allowance: int = 35  # hops that it may last beyond that
    trimmed_lead: int = 12  # hops before its first token's centre that a trimmed word starts


TIMING = TimingWeights()
