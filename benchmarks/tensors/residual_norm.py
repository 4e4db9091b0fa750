"""A residual sum and its RMS normalisation, over 16 by 1024 rows of 768, in float32."""

import torch

TOLERANCE = 0.0001


def inputs(rng):
    shapes = {"a": (16, 1024, 768), "b": (16, 1024, 768), "gain": (768,)}
    return {name: torch.randn(shape, generator=rng) for name, shape in shapes.items()}


def algorithm(hl, a, b, gain):
    i, t, n, r = hl.Var("i"), hl.Var("t"), hl.Var("n"), hl.RDom([(0, a.width())])
    both, scale, out = (hl.Func(name) for name in ("both", "scale", "out"))
    both[i, t, n] = a[i, t, n] + b[i, t, n]
    scale[t, n] = 1 / hl.sqrt(hl.sum(both[r.x, t, n] * both[r.x, t, n]) / a.width() + hl.f32(1e-6))
    out[i, t, n] = both[i, t, n] * scale[t, n] * gain[i]
    return out


RIVALS = {"torch": lambda a, b, gain: torch.nn.functional.rms_norm(a + b, (768,), gain, 1e-6)}
