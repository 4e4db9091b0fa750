"""A box filter. `python blur_generator.py -g blur -o FOLDER target=host` writes a library and its header."""

import kallitype as hl

x, y, yi = hl.Var("x"), hl.Var("y"), hl.Var("yi")


@hl.generator(name="blur")
class Blur:
    radius = hl.GeneratorParam(1)
    image = hl.InputBuffer(hl.UInt(8), 2)
    blurred = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        taps = range(-self.radius, self.radius + 1)
        edge = hl.BoundaryConditions.repeat_edge(self.image)
        across = hl.Func("across")
        across[x, y] = sum(hl.u16(edge[x + tap, y]) for tap in taps)
        self.blurred[x, y] = hl.u8(sum(across[x, y + tap] for tap in taps) // len(taps) ** 2)

        lanes = self.natural_vector_size(hl.UInt(16))
        self.blurred.split(y, y, yi, 16).parallel(y).vectorize(x, lanes)
        across.store_at(self.blurred, y).compute_at(self.blurred, yi).vectorize(x, lanes)


if __name__ == "__main__":
    hl.main()
