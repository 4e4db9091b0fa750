// Says how a viewer of traces is to draw a Func. It travels as a tag: `f.add_trace_tag(config.to_trace_tag())`.
//
// A tag is a heading and then `key=value` words. Fields that are left as they start are the viewer's to choose.
#pragma once

#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace Halide::Trace {

struct Point {
    int x = 0, y = 0;
};

struct Label {
    std::string text;
    Point pos;
    int fade_in_frames = 0;
    float h_scale = 1;

    Label(std::string text = "", Point pos = {}, int fade_in_frames = 0, float h_scale = 1)
        : text(std::move(text)), pos(pos), fade_in_frames(fade_in_frames), h_scale(h_scale) {}
};

inline std::ostream &operator<<(std::ostream &stream, const Point &point) {
    return stream << point.x << "," << point.y;
}

struct FuncConfig {
    float zoom = -1;
    int load_cost = -1, store_cost = -1;
    Point pos = {std::numeric_limits<int>::lowest(), std::numeric_limits<int>::lowest()};
    std::vector<Point> strides;
    int color_dim = -2;
    double min = std::numeric_limits<double>::quiet_NaN(), max = std::numeric_limits<double>::quiet_NaN();
    std::vector<Label> labels;
    int blank_on_end_realization = -1;

    std::string to_trace_tag() const {
        std::ostringstream tag;
        tag << "func_config zoom=" << zoom << " load_cost=" << load_cost << " store_cost=" << store_cost
            << " pos=" << pos << " color_dim=" << color_dim << " min=" << min << " max=" << max
            << " blank_on_end_realization=" << blank_on_end_realization;
        for (const Point &stride : strides) tag << " stride=" << stride;
        for (const Label &label : labels)
            tag << " label=" << label.pos << "," << label.fade_in_frames << "," << label.h_scale << ","
                << label.text.size() << ":" << label.text;
        return tag.str();
    }
};

struct GlobalConfig {
    Point frame_size = {1920, 1080};
    int decay_factor_during_compute = 1, decay_factor_after_compute = 2, hold_frames = 250, timestep = 10000;
    bool auto_layout = false;

    std::string to_trace_tag() const {
        std::ostringstream tag;
        tag << "global_config frame_size=" << frame_size << " decay=" << decay_factor_during_compute << ","
            << decay_factor_after_compute << " hold_frames=" << hold_frames << " timestep=" << timestep
            << " auto_layout=" << auto_layout;
        return tag.str();
    }
};

} // namespace Halide::Trace
