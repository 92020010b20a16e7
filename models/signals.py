"""Fourier transforms, and what is built on them."""

import _partitioner as partitioner
import tensorflow as tf
from tensorflow import signal

import xla_golden as xg


@xg.case(tags=["numerics"])
def complex_transforms():
    """One to three axes, of which one is a power of two and two are prime."""

    def run(z):
        names = "fft ifft fft2d ifft2d fft3d ifft3d".split()
        return {name: getattr(signal, name)(z) for name in names}

    return xg.Program(run, [xg.normal((3, 4, 5), "complex64")])


@xg.case(tags=["numerics"], known=partitioner.FFT)
def real_transforms():
    """Half spectra, with lengths that pad or crop the input. The inverses see true spectra."""

    def run(x):
        one, two, three = signal.rfft(x, [9]), signal.rfft2d(x, [2, 4]), signal.rfft3d(x)
        return {
            "forward": (one, two, three),
            "irfft": signal.irfft(one * one, [9]),
            "irfft2d": signal.irfft2d(two * two),
            "irfft3d": signal.irfft3d(three * three),
        }

    return xg.Program(run, [xg.normal((2, 3, 6))])


@xg.case(tags=["numerics"])
def spectrogram():
    """Overlapping frames to log energies in bands, and back to a wave by overlap-add."""

    def run(wave, window, bands):
        spectra = signal.rfft(signal.frame(wave, 16, 6) * window)
        return {
            "bands": tf.math.log(tf.abs(spectra) ** 2 @ bands + 1e-3),
            "restored": signal.overlap_and_add(signal.irfft(spectra), 6),
        }

    return xg.Program(run, [xg.normal(52), xg.uniform(16, 0.2, 1), xg.uniform((9, 4))])
