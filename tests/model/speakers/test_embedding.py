import kaldi_native_fbank as kaldi
import numpy as np

from tapemill.model.speakers.embedding import filter_banks


def test_the_filter_banks_are_kaldis(speech):
    samples, options = speech["apples"][:48_123] + np.float32(0.01), kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    theirs = kaldi.OnlineFbank(options)
    theirs.accept_waveform(16000, samples.tolist())
    wanted = [theirs.get_frame(number) for number in range(theirs.num_frames_ready)]
    np.testing.assert_allclose(filter_banks(samples), wanted, atol=0.01)
