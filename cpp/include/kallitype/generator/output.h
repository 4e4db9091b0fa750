// A generator's outputs. Each is a Func, which `generate` defines or replaces by another.
#pragma once

#include "port.h"

namespace Halide {
namespace Internal {

/// A Func whose buffer can be constrained directly.
class OutputFunc : public Func, public Shaped<OutputFunc> {
  public:
    OutputFunc() = default;
    OutputFunc(const Func &func) : Func(func) {}

    Parameter parameter() const { return output_buffers()[0].parameter(); }
    operator OutputImageParam() const { return output_buffer(); }
};

class OutputPort : public Port {
  public:
    /// Gives it Funcs that have no definitions yet.
    virtual void open() = 0;
    virtual std::vector<Func> funcs() const = 0;

    /// Hands its Funcs to the library, once they are defined.
    void close(const Instance &instance) const {
        const std::vector<Func> all = funcs();
        if (is_array) known_length();
        for (size_t i = 0; i < all.size(); i++)
            call(here, kallitype_generator_add_output, instance, element_name(i), described(), all[i]);
    }

  protected:
    OutputPort(const std::string &name, const std::vector<Type> &types, int rank, Here here)
        : Port(name, types, rank, here) {
        Parts::join(&Parts::outputs, this, name);
    }

    Func declared_func(size_t index) const {
        return call<Func>(here, kallitype_new_func, element_name(index), declared_types, rank);
    }
};

} // namespace Internal

/// `T` is a scalar type, `Func` or a `Buffer`.
template <typename T, bool IsArray = std::is_array_v<T>>
class GeneratorOutput : public Internal::ShapedPort<T, Internal::OutputPort>, public Internal::OutputFunc {
  public:
    using Internal::ShapedPort<T, Internal::OutputPort>::ShapedPort;

    GeneratorOutput &operator=(const Func &func) {
        if (defined()) Internal::refuse(this->here, "the output " + name() + " already has a definition");
        Func::operator=(func);
        return *this;
    }
    GeneratorOutput &operator=(const GeneratorOutput &other) { return *this = static_cast<const Func &>(other); }
    GeneratorOutput &operator=(const Internal::SharedBuffer &buffer) { return *this = Func(buffer); }

    const std::string &name() const { return this->label; }
    std::vector<Type> types() const { return defined() ? Func::types() : this->known_types(); }
    Type type() const { return defined() ? Func::type() : this->known_types()[0]; }
    int dimensions() const { return defined() ? Func::dimensions() : this->known_rank(); }
    using Func::outputs;

  private:
    void open() override { Func::operator=(this->declared_func(0)); }
    std::vector<Func> funcs() const override { return {*this}; }
};

/// An array of those. One with no length gets it from a setting, or from `resize`.
template <typename T>
class GeneratorOutput<T, true> : public Internal::ShapedPort<T, Internal::OutputPort>,
                                 public Internal::Elements<Internal::OutputFunc> {
  public:
    using Internal::ShapedPort<T, Internal::OutputPort>::ShapedPort;

    const std::string &name() const { return this->label; }
    std::vector<Type> types() const { return this->known_types(); }
    Type type() const { return types()[0]; }
    int dimensions() const { return this->known_rank(); }

    void resize(size_t count) {
        if (this->length != this->UNKNOWN && size_t(this->length) != count)
            Internal::refuse(this->here, "the array " + name() + " already has a size");
        this->length = int(count);
        open();
    }

  private:
    void open() override {
        while (int(all.size()) < this->length) all.emplace_back(this->declared_func(all.size()));
    }
    std::vector<Func> funcs() const override { return {all.begin(), all.end()}; }
};

} // namespace Halide
