// The generators of filters.cpp, as libraries that CMake has built. This program has no compiler in it.
#include "HalideBuffer.h"
#include "check.h"
#include "negate.h"
#include "pointers.h"
#include "pointers_for_any_processor.h"
#include "scale.h"
#include "scale_automatic.h"
#include "scale_for_any_processor.h"
#include "scale_in_c.h"
#include "scale_traced.h"
#include "square_gradient.h"

using Halide::Runtime::Buffer;

static Buffer<float> filled(float value, const std::vector<int> &sizes) {
    Buffer<float> buffer(sizes);
    buffer.fill(value);
    return buffer;
}

TEST(each_kind_of_library_computes_the_same) {
    for (const auto filter : {scale, scale_automatic, scale_for_any_processor, scale_in_c}) {
        Buffer<float> twos = filled(2, {37, 9}), result = filled(0, {37, 9});
        CHECK(filter(twos, 3, result) == halide_error_code_success && result.all_equal(6));
    }
}

TEST(a_library_may_be_in_a_namespace) {
    Buffer<float> twos = filled(2, {4, 4}), result = filled(0, {4, 4});
    CHECK(signs::negate(twos, 3, result) == halide_error_code_success && result.all_equal(-6));
}

namespace signs {

class detail::Tally {
  public:
    int count;
};

int count_of(const detail::Tally *first, const char *const *words, const detail::Tally *second) {
    return first->count + second->count + words[0][0];
}

} // namespace signs

TEST(handles_keep_their_types_and_targets_their_random_numbers) {
    const signs::detail::Tally tally{21};
    const char *const word = "a";
    Buffer<int> result(2), other(2);
    CHECK(signs::pointers(&tally, &word, result) == halide_error_code_success && result(0) == 42 + 'a');
    // This turns down the first target, so the one that was generated second runs.
    const auto earlier = halide_set_custom_can_use_target_features([](int, const uint64_t *) { return 0; });
    CHECK(pointers_for_any_processor(&tally, &word, other) == halide_error_code_success && other(1) == result(1));
    halide_set_custom_can_use_target_features(earlier);
}

TEST(a_constant_bound_serves_as_an_estimate) {
    CHECK(*signs::pointers_metadata()->arguments[2].buffer_estimates[1] == 2);
}

TEST(a_bad_argument_gives_a_code_and_a_message) {
    static std::string message;
    const auto earlier = halide_set_error_handler([](void *, const char *text) { message = text; });
    Buffer<float> twos = filled(2, {4, 4}), result = filled(0, {4, 4});
    CHECK(scale(twos, 101, result) == halide_error_code_param_too_large && has(message, "gain"));
    halide_set_error_handler(earlier);
}

TEST(metadata_has_defaults_limits_and_estimates) {
    const halide_filter_argument_t &gain = scale_metadata()->arguments[1];
    CHECK(gain.scalar_def->u.f32 == 1 && gain.scalar_max->u.f32 == 100 && gain.scalar_estimate->u.f32 == 2);
}

TEST(traces_go_to_the_programs_handler) {
    static std::vector<int> events;
    const auto earlier = halide_set_custom_trace([](void *, const halide_trace_event_t *event) {
        events.push_back(event->event);
        return 0;
    });
    Buffer<float> twos = filled(2, {4, 4}), result = filled(0, {4, 4});
    CHECK(scale_traced(twos, 3, result) == halide_error_code_success);
    CHECK(events == std::vector<int>{halide_trace_begin_pipeline, halide_trace_end_pipeline});
    halide_set_custom_trace(earlier);
}

TEST(a_semaphore_counts) {
    halide_semaphore_t semaphore;
    halide_semaphore_init(&semaphore, 1);
    CHECK(!halide_semaphore_try_acquire(&semaphore, 2));
    halide_semaphore_release(&semaphore, 1);
    CHECK(halide_semaphore_try_acquire(&semaphore, 2) && !halide_semaphore_try_acquire(&semaphore, 1));
}

TEST(gradients_through_integers_are_zero) {
    Buffer<float> values = filled(3, {4}), adjoint = filled(1, {4});
    Buffer<uint8_t> labels(4), labels_adjoint(4);
    labels.fill(1);
    labels_adjoint.fill(1);
    Buffer<float> by_values = filled(-1, {4}), by_labels = filled(-1, {4}), labels_by_values = filled(-1, {4});
    Buffer<uint8_t> labels_by_labels(4);
    CHECK(square_gradient(values, labels, adjoint, labels_adjoint, by_values, by_labels, labels_by_values,
                          labels_by_labels) == 0);
    CHECK(by_values.all_equal(6) && by_labels.all_equal(0) && labels_by_values.all_equal(0));
}
