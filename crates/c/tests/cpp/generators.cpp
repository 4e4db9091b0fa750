// The generators of filters.cpp, through the JIT.
#include "Halide.h"
#include "check.h"

using namespace Halide;

static Callable compiled(const std::string &name, const GeneratorParamsMap &settings) {
    return create_callable_from_generator(get_host_target(), name, settings);
}

static std::string complaint(const std::string &name, const GeneratorParamsMap &settings) {
    try {
        compiled(name, settings);
    } catch (const CompileError &error) {
        return error.what();
    }
    return "";
}

TEST(settings_are_given_as_text) {
    Buffer<float> ones(5, 3), result(5, 3);
    ones.fill(1);
    CHECK(compiled("scale", {{"offset", "3"}, {"sign", "minus"}})(ones, 10.0f, result) == 0 && result.all_equal(-7));
}

TEST(configure_adds_an_input_to_an_array_of_them) {
    Buffer<int16_t> twos(4), result(4);
    twos.fill(2);
    const Callable total = compiled("total", {{"terms.size", "3"}, {"terms.type", "int16"}, {"biased", "true"}});
    CHECK(total(twos, twos, twos, 100, result) == 0 && result.all_equal(106));
}

TEST(a_bad_setting_is_named) {
    CHECK(has(complaint("scale", {{"offset", "11"}}), "offset"));
    CHECK(has(complaint("scale", {{"sign", "times"}}), "minus"));
    CHECK(has(complaint("scale", {{"ofset", "1"}}), "ofset"));
    CHECK(has(complaint("total", {{"terms.type", "int16"}}), "terms"));
    CHECK(has(complaint("scales", {}), "total"));
}
