from tapemill.stages.regions import label_regions, merge_regions
from tapemill.text.words import Segment, Word
from tests.sounds import RATE


def regions(sound, words, missed=(), damaged=()):
    def samples(spans):
        return [(round(start * RATE), round(end * RATE)) for start, end in spans]

    segment = Segment(tuple(Word("a", *span) for span in samples(words)), "en")
    found = merge_regions(
        label_regions(samples(sound), [segment], samples(missed)), samples(damaged)
    )
    return [(each.start // RATE, each.end // RATE, each.kind) for each in found]


def test_sound_without_words_gets_a_reason():
    assert regions([(0, 20), (30, 31)], [(1, 2), (3, 9)], [(12, 15)], [(4, 5)]) == [
        (0, 4, "speech"),
        (4, 5, "damaged"),
        (5, 9, "speech"),
        (9, 12, "not_speech"),
        (12, 15, "missed"),
        (15, 20, "not_speech"),
        (30, 31, "not_speech"),
    ]


def test_speech_includes_its_pauses_of_up_to_2_s_although_they_were_spliced_out():
    spoken = [(1, 3), (4.9, 6), (9, 10)]
    assert regions(spoken, spoken) == [(1, 6, "speech"), (9, 10, "speech")]
