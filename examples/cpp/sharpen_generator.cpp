// An unsharp mask, with no schedule: the estimates are all that the autoscheduler needs.
#include "Halide.h"

using namespace Halide;

class Sharpen : public Generator<Sharpen> {
  public:
    Input<Buffer<uint8_t, 3>> photo{"photo"};
    Input<float> amount{"amount"};
    Output<Buffer<uint8_t, 3>> sharper{"sharper"};

    void generate() {
        const Var x("x"), y("y"), c("c");
        const Func edge = BoundaryConditions::repeat_edge(photo);
        Func across("across"), blurred("blurred");
        across(x, y, c) = cast<uint16_t>(edge(x, y, c)) * 2 + edge(x - 1, y, c) + edge(x + 1, y, c);
        blurred(x, y, c) = (across(x, y, c) * 2 + across(x, y - 1, c) + across(x, y + 1, c)) / 16.0f;
        sharper(x, y, c) =
            saturating_cast<uint8_t>(round(photo(x, y, c) + amount * (photo(x, y, c) - blurred(x, y, c))));

        photo.set_estimates({{0, 2560}, {0, 1536}, {0, 3}});
        amount.set_estimate(1.0f);
        sharper.set_estimates({{0, 2560}, {0, 1536}, {0, 3}});
    }
};

HALIDE_REGISTER_GENERATOR(Sharpen, sharpen)
