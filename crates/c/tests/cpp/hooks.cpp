// Functions of the program's that a pipeline calls: handlers, extern stages and extern calls.
#include "Halide.h"
#include "check.h"

using namespace Halide;

static const Var x("x"), y("y");

namespace {

struct Log : JITUserContext {
    std::string text;
    std::vector<size_t> allocations;
    int frees = 0;

    static Log &of(JITUserContext *context) { return *static_cast<Log *>(context); }
};

} // namespace

TEST(memory_comes_from_the_handlers) {
    Func producer, consumer;
    producer(x) = x;
    consumer(x) = producer(x) + producer(x + 1);
    producer.compute_root().store_in(MemoryType::Heap);
    Log log;
    log.handlers.custom_malloc = [](JITUserContext *context, size_t bytes) {
        Log::of(context).allocations.push_back(bytes);
        return std::malloc(bytes);
    };
    log.handlers.custom_free = [](JITUserContext *context, void *memory) {
        Log::of(context).frees++;
        std::free(memory);
    };
    CHECK(Buffer<int>(consumer.realize(&log, {1000}))(999) == 1999);
    CHECK(log.allocations.size() == 1 && log.allocations[0] >= 4004 && log.frees == 1);

    log.handlers.custom_malloc = [](JITUserContext *, size_t) -> void * { return nullptr; };
    CHECK_REFUSED(RuntimeError, "memory", consumer.realize(&log, {1000}));
}

TEST(prints_and_errors_go_to_the_handlers) {
    Func f = lambda(x, require(x < 2, print(x, "seen"), "too far"));
    Log log;
    f.jit_handlers().custom_print = [](JITUserContext *context, const char *line) { Log::of(context).text += line; };
    f.jit_handlers().custom_error = f.jit_handlers().custom_print;
    f.realize(&log, {2});
    CHECK(log.text == "0 seen\n1 seen\n");
    f.realize(&log, {3});
    CHECK(has(log.text, "too far"));
}

TEST(a_traced_store_has_a_whole_vector) {
    Func f("traced");
    f(x) = 3 * x;
    f.vectorize(x, 4).bound(x, 0, 8).trace_stores();
    Log log;
    log.handlers.custom_trace = [](JITUserContext *context, const halide_trace_event_t *event) {
        if (event->event != halide_trace_store) return 0;
        const int last = event->type.lanes - 1;
        Log::of(context).text += std::to_string(event->coordinates[last]) + "=" +
                                 std::to_string(static_cast<int *>(event->value)[last]) + " ";
        return 0;
    };
    f.realize(&log, {8});
    CHECK(log.text == "3=9 7=21 ");
}

TEST(an_input_can_be_traced_with_a_tag) {
    ImageParam image(Int(32), 1, "image");
    Buffer<int> sevens(1);
    sevens.fill(7);
    image.set(sevens);
    image.trace_loads();
    image.add_trace_tag("sensor");
    Log log;
    log.handlers.custom_trace = [](JITUserContext *context, const halide_trace_event_t *event) {
        if (event->event == halide_trace_tag) Log::of(context).text += event->trace_tag;
        if (event->event == halide_trace_load)
            Log::of(context).text += std::to_string(*static_cast<int *>(event->value));
        return 0;
    };
    lambda(x, image(x)).realize(&log, {1});
    CHECK(log.text == "sensor7");
}

TEST(a_pipeline_can_be_traced_with_no_func) {
    Pipeline pipeline(lambda(x, x));
    Log log;
    log.handlers.custom_trace = [](JITUserContext *context, const halide_trace_event_t *event) {
        Log::of(context).text += event->event == halide_trace_begin_pipeline ? "begin "
                                 : event->event == halide_trace_end_pipeline ? "end"
                                                                             : "other";
        return 0;
    };
    pipeline.realize(&log, {8});
    CHECK(log.text.empty());
    pipeline.trace_pipeline();
    pipeline.realize(&log, {8});
    CHECK(log.text == "begin end");
}

TEST(parallel_loops_go_to_the_handler) {
    Func f = lambda(x, y, x + y);
    f.parallel(y);
    Log log;
    log.handlers.custom_do_par_for = [](JITUserContext *context, JITHandlers::Task task, int min, int extent,
                                        uint8_t *closure) {
        for (int i = min + extent - 1; i >= min; i--) {
            Log::of(context).text += std::to_string(i);
            if (const int status = task(context, i, closure)) return status;
        }
        return 0;
    };
    CHECK(Buffer<int>(f.realize(&log, {2, 4}))(1, 3) == 4 && log.text == "3210");
}

static int tickets = 0;

extern "C" HALIDE_EXPORT_SYMBOL int next_ticket(int step) { return tickets += step; }

namespace impure {
HalideExtern_1(int, next_ticket, int)
}
namespace pure {
HalidePureExtern_1(int, next_ticket, int)
}

TEST(only_a_pure_extern_call_leaves_its_loop) {
    tickets = 0;
    CHECK(Buffer<int>(lambda(x, impure::next_ticket(1)).realize({10}))(9) == 10);
    tickets = 0;
    CHECK(Buffer<int>(lambda(x, pure::next_ticket(1)).realize({10})).all_equal(1));
    CHECK_REFUSED(CompileError, "next_ticket", pure::next_ticket(1.5f));
}

namespace filters {

// NOLINTNEXTLINE(misc-use-internal-linkage): the pipeline finds it by its mangled name.
HALIDE_EXPORT_SYMBOL int shift_right(halide_buffer_t *input, int by, halide_buffer_t *output) {
    if (input->is_bounds_query()) {
        input->dim[0] = {output->dim[0].min - by, output->dim[0].extent, 1};
        return 0;
    }
    if (output->is_bounds_query()) return 0;
    Runtime::Buffer<int>(*output).copy_from(Runtime::Buffer<int>(*input).translated(0, by));
    return 0;
}

} // namespace filters

TEST(an_extern_stage_may_have_cpp_linkage) {
    Func squares = lambda(x, x * x), shifted;
    squares.compute_root();
    shifted.define_extern("filters::shift_right", {squares, 3}, Int(32), 1, NameMangling::CPlusPlus);
    const Buffer<int> result = shifted.realize({6});
    CHECK(result(0) == 9 && result(5) == 4);
}
