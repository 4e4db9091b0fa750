// How a generator finds the settings, inputs and outputs that are its members.
#pragma once

#include "../func.h"

namespace Halide {

using GeneratorParamsMap = std::map<std::string, std::string>;

namespace Internal {

class Setting;
class InputPort;
class OutputPort;

/// The parts of a generator, in the order of their declarations.
///
/// A base class is made before the members of the class that derives from it. So each member joins the newest of these
/// that is still alive on its thread, if its address is inside that.
class Parts {
  public:
    Parts(const Parts &) = delete;
    Parts &operator=(const Parts &) = delete;

    template <typename Part> static void join(RawList<Part *> Parts::*list, Part *member, const std::string &name) {
        const auto address = uintptr_t(member);
        if (!newest || address - uintptr_t(newest) >= newest->bytes)
            refuse({}, name + " must be a member of a generator, or be added by its configure");
        (newest->*list).push_back(member);
    }

    RawList<Setting *> settings;
    RawList<InputPort *> inputs;
    RawList<OutputPort *> outputs;

  protected:
    /// The whole generator has this many bytes.
    explicit Parts(size_t bytes) : bytes(bytes) { newest = this; }
    ~Parts() {
        if (newest == this) newest = nullptr;
    }

    /// Makes a part that is no member.
    template <typename Part, typename... Arguments> Part *add(const Arguments &...arguments) {
        Parts *const earlier = std::exchange(newest, this);
        const size_t own_bytes = std::exchange(bytes, SIZE_MAX);
        const auto part = std::make_shared<Part>(arguments...);
        bytes = own_bytes;
        newest = earlier;
        added.push_back(part);
        return part.get();
    }

  private:
    static inline thread_local Parts *newest = nullptr;
    size_t bytes;
    std::vector<std::shared_ptr<void>> added;
};

} // namespace Internal
} // namespace Halide
