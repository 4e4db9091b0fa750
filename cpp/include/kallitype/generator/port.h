// What inputs and outputs share: their declarations, and arrays of them.
#pragma once

#include "part.h"

namespace Halide::Internal {

using Instance = Handle<kallitype_generator>;

/// An input or output as it is declared. Settings and `configure` complete it.
class Port {
  public:
    static constexpr int UNKNOWN = -1;

    Port(const Port &) = delete;
    Port &operator=(const Port &) = delete;
    virtual ~Port() = default;

    /// Takes from the settings what is still open.
    void complete(const Instance &instance) {
        if (is_array) length = call<int>(here, kallitype_generator_array_length, instance, label, length);
        Caller caller(here);
        const kallitype_port completed =
            kallitype_generator_complete_port(&caller.state, instance.raw(), raw_of(label), described());
        caller.check();
        declared_types = Cook<std::vector<Type>>::from(completed.types, here);
        rank = completed.rank;
    }

    std::string label;
    std::vector<Type> declared_types;
    int rank = UNKNOWN;
    bool is_array = false;
    int length = UNKNOWN;
    Here here;

  protected:
    Port(std::string name, std::vector<Type> types, int rank, Here here)
        : label(std::move(name)), declared_types(std::move(types)), rank(rank), here(here) {}

    /// It is good until this is next called.
    kallitype_port described() const {
        raw_types = raw_of(declared_types);
        return {raw_types, rank};
    }

    std::string element_name(size_t index) const { return is_array ? label + "_" + std::to_string(index) : label; }

    std::vector<Type> known_types() const {
        if (declared_types.empty()) refuse(here, label + " has no type yet; declare one, or set " + label + ".type");
        return declared_types;
    }

    int known_rank() const {
        if (rank == UNKNOWN)
            refuse(here, label + " has no number of dimensions yet; declare one, or set " + label + ".dim");
        return rank;
    }

    size_t known_length() const {
        if (length == UNKNOWN)
            refuse(here, "the array " + label + " has no size yet; declare one, or set " + label + ".size");
        return length;
    }

    void declare_types(const std::vector<Type> &types) {
        if (!declared_types.empty()) refuse(here, label + " already has a type");
        declared_types = types;
    }

    void declare_rank(int dimensions) {
        if (rank != UNKNOWN) refuse(here, label + " already has a number of dimensions");
        rank = dimensions;
    }

  private:
    mutable RawList<kallitype_type> raw_types;
};

/// What the `T` of an `Input<T>` or an `Output<T>` says. Here it is a scalar.
template <typename T> struct Declared {
    static std::vector<Type> types() { return {type_of<T>()}; }
    static constexpr int rank = 0;
};

template <> struct Declared<Expr> {
    static std::vector<Type> types() { return {}; }
    static constexpr int rank = 0;
};

template <> struct Declared<Func> {
    static std::vector<Type> types() { return {}; }
    static constexpr int rank = Port::UNKNOWN;
};

template <typename T, int Dims> struct Declared<Buffer<T, Dims>> {
    static std::vector<Type> types() {
        if constexpr (std::is_void_v<T>) {
            return {};
        } else {
            return {type_of<T>()};
        }
    }
    static constexpr int rank = Dims;
};

template <typename T> constexpr bool is_buffer_type = std::is_base_of_v<SharedBuffer, T>;

/// The constructors that give a port whatever its `T` leaves open. An array's can take its length first.
template <typename T, typename Base> class ShapedPort : public Base {
    using Element = std::remove_extent_t<T>;

  public:
    explicit ShapedPort(const std::string &name, Here here = Here::now())
        : ShapedPort(name, Declared<Element>::types(), here) {}
    ShapedPort(const std::string &name, int dimensions, Here here = Here::now())
        : ShapedPort(name, Declared<Element>::types(), dimensions, here) {}
    ShapedPort(const std::string &name, const Type &type, Here here = Here::now())
        : ShapedPort(name, std::vector<Type>{type}, here) {}
    ShapedPort(const std::string &name, const Type &type, int dimensions, Here here = Here::now())
        : ShapedPort(name, std::vector<Type>{type}, dimensions, here) {}
    ShapedPort(const std::string &name, const std::vector<Type> &types, Here here = Here::now())
        : ShapedPort(name, types, Declared<Element>::rank, here) {}
    ShapedPort(const std::string &name, const std::vector<Type> &types, int dimensions, Here here = Here::now())
        : Base(name, types, dimensions, here) {
        this->is_array = std::is_array_v<T>;
        if (std::extent_v<T> > 0) this->length = std::extent_v<T>;
    }
    template <typename... Rest>
    ShapedPort(size_t length, const std::string &name, const Rest &...rest) : ShapedPort(name, rest...) {
        this->length = int(length);
    }

    /// These are for `configure`.
    void set_type(const Type &type) { this->declare_types({type}); }
    void set_type(const std::vector<Type> &types) { this->declare_types(types); }
    void set_dimensions(int dimensions) { this->declare_rank(dimensions); }
    void set_array_size(int size) { this->length = size; }
};

/// The elements of an array of inputs or outputs.
template <typename Element> class Elements {
  public:
    size_t size() const { return all.size(); }
    Element &operator[](size_t index) { return all[checked(index)]; }
    const Element &operator[](size_t index) const { return all[checked(index)]; }
    Element &at(size_t index) { return (*this)[index]; }
    const Element &at(size_t index) const { return (*this)[index]; }
    auto begin() { return all.begin(); }
    auto end() { return all.end(); }
    auto begin() const { return all.begin(); }
    auto end() const { return all.end(); }

  protected:
    std::vector<Element> all;

  private:
    size_t checked(size_t index) const {
        if (index >= size())
            refuse({}, "an array of " + std::to_string(size()) + " inputs or outputs has none that is number " +
                           std::to_string(index));
        return index;
    }
};

} // namespace Halide::Internal
