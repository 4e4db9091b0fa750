// Calls a pipeline with Python's arguments, which its metadata describes. Several files of one module may have this.
namespace kallitype_python {

// Where this thread's call, if it is in one, collects the pipeline's messages.
inline std::string *&messages() {
    static thread_local std::string *current;
    return current;
}

inline bool refuse(PyObject *kind, const char *name, const char *fault) {
    PyErr_Format(kind, "the argument %s %s", name, fault);
    return false;
}

// One argument, for the length of a call.
struct Argument {
    halide_scalar_value_t scalar;
    halide_buffer_t buffer = {};
    Py_buffer view = {};
    std::vector<halide_dimension_t> dims;

    ~Argument() {
        if (buffer.device) buffer.device_interface->device_free(nullptr, &buffer);
        PyBuffer_Release(&view);
    }

    template <typename T> void hold(T value) { memcpy(&scalar.u, &value, sizeof value); }

    bool take_integer(PyObject *given, const halide_filter_argument_t &declared) {
        PyObject *number = PyNumber_Index(given);
        if (!number) return refuse(PyExc_TypeError, declared.name, "must be an integer");
        bool is_signed = declared.type.code == halide_type_int;
        uint64_t value = is_signed ? uint64_t(PyLong_AsLongLong(number)) : PyLong_AsUnsignedLongLong(number);
        Py_DECREF(number);
        int bits = declared.type.bits;
        uint64_t above_least = value + (uint64_t(is_signed) << (bits - 1));
        if (PyErr_Occurred() || (bits < 64 && above_least >> bits))
            return refuse(PyExc_OverflowError, declared.name, "does not fit its type");
        if (bits == 8) hold(uint8_t(value));
        else if (bits == 16) hold(uint16_t(value));
        else if (bits == 32) hold(uint32_t(value));
        else hold(value);
        return true;
    }

    bool take_scalar(PyObject *given, const halide_filter_argument_t &declared) {
        if (declared.type.code == halide_type_handle) {
            hold(given);
        } else if (declared.type.bits == 1) {
            hold(PyObject_IsTrue(given) > 0);
        } else if (declared.type.code == halide_type_float) {
            double value = PyFloat_AsDouble(given);
            if (PyErr_Occurred()) return refuse(PyExc_TypeError, declared.name, "must be a number");
            declared.type.bits == 32 ? hold(float(value)) : hold(value);
        } else {
            return take_integer(given, declared);
        }
        return !PyErr_Occurred();
    }

    bool take_type() {
        const char *format = view.format ? view.format : "B";
        if (*format && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>!", *format)) format++;
        if (strlen(format) != 1) return false;
        uint8_t bits = uint8_t(8 * view.itemsize);
        if (*format == '?') buffer.type = {halide_type_uint, 1};
        else if (strchr("efd", *format)) buffer.type = {halide_type_float, bits};
        else if (strchr("bhilqn", *format)) buffer.type = {halide_type_int, bits};
        else if (strchr("BHILQN", *format)) buffer.type = {halide_type_uint, bits};
        return buffer.type.bits != 0;
    }

    bool take_buffer(PyObject *given, const halide_filter_argument_t &declared) {
        bool is_output = declared.kind == halide_argument_kind_output_buffer;
        if (PyObject_GetBuffer(given, &view, is_output ? PyBUF_RECORDS : PyBUF_RECORDS_RO) != 0)
            return refuse(PyExc_ValueError, declared.name, is_output ? "must be a writable array" : "must be an array");
        if (view.ndim != declared.dimensions) {
            PyErr_Format(PyExc_ValueError, "the argument %s must have %d dimensions, but has %d", declared.name,
                         int(declared.dimensions), view.ndim);
            return false;
        }
        if (!take_type()) return refuse(PyExc_ValueError, declared.name, "must hold numbers in this machine's order");
        Py_ssize_t dense = view.itemsize;
        for (int axis = view.ndim; axis-- > 0; dense *= view.shape[axis]) {
            Py_ssize_t bytes = view.strides ? view.strides[axis] : dense, stride = bytes / view.itemsize;
            if (bytes % view.itemsize || stride != int32_t(stride) || view.shape[axis] > INT32_MAX)
                return refuse(PyExc_ValueError, declared.name, "needs extents and strides in elements that fit 32 bits");
            dims.emplace_back(0, int32_t(view.shape[axis]), int32_t(stride));
        }
        // Null would make the call a bounds query.
        buffer.host = view.buf ? static_cast<uint8_t *>(view.buf) : reinterpret_cast<uint8_t *>(&scalar);
        buffer.dimensions = view.ndim;
        buffer.dim = dims.data();
        buffer.set_host_dirty();
        return !is_halide_buffer() || take_mins();
    }

    // A Buffer of Kallitype's or Halide's package knows where its coordinates start, and which axis is which.
    bool is_halide_buffer() const { return view.obj && PyObject_HasAttrString(view.obj, "set_host_dirty"); }

    bool take_mins() {
        for (int d = 0; d < view.ndim && !PyErr_Occurred(); d++) {
            PyObject *dim = PyObject_CallMethod(view.obj, "dim", "i", d);
            PyObject *min = dim ? PyObject_CallMethod(dim, "min", nullptr) : nullptr;
            if (min) dims[d].min = int32_t(PyLong_AsLong(min));
            Py_XDECREF(min);
            Py_XDECREF(dim);
        }
        return !PyErr_Occurred();
    }

    bool is_fortran() { return view.ndim > 1 && PyBuffer_IsContiguous(&view, 'F') && !is_halide_buffer(); }
    bool is_only_fortran() { return is_fortran() && !PyBuffer_IsContiguous(&view, 'C'); }
};

// The objects given, in the function's order. In a keyword, `_` stands for any character that a name cannot have.
inline bool arrange(const halide_filter_metadata_t &function, PyObject *args, PyObject *named,
                    std::vector<PyObject *> &given) {
    Py_ssize_t positional = PyTuple_Size(args), total = positional + (named ? PyDict_Size(named) : 0);
    if (total != function.num_arguments) {
        PyErr_Format(PyExc_TypeError, "%s takes %d arguments, but was given %zd", function.name,
                     int(function.num_arguments), total);
        return false;
    }
    for (int at = 0; at < total; at++) {
        std::string keyword = function.arguments[at].name;
        for (char &letter : keyword)
            if (!Py_ISALNUM(letter) && !(letter & 0x80)) letter = '_';
        given.push_back(at < positional ? PyTuple_GetItem(args, at) : PyDict_GetItemString(named, keyword.c_str()));
        if (!given.back()) return refuse(PyExc_TypeError, keyword.c_str(), "was not given");
    }
    return true;
}

// The exception's text is Halide's, since programs compare it. The pipeline's message is a note on it.
inline PyObject *fail(int code, const std::string &message) {
#ifdef HALIDE_PYTHON_EXTENSION_OMIT_ERROR_AND_PRINT_HANDLERS
    PyObject *kind = PyExc_ValueError, *text = PyUnicode_FromFormat("Halide error %d", code);
#else
    PyObject *kind = PyExc_RuntimeError, *text = PyUnicode_FromFormat("Halide Runtime Error: %d", code);
#endif
    PyObject *error = PyObject_CallFunction(kind, "N", text);
    if (!error) return nullptr;
    if (!message.empty()) Py_XDECREF(PyObject_CallMethod(error, "add_note", "s", message.c_str()));
    PyErr_Clear();
    PyErr_SetObject(kind, error);
    Py_DECREF(error);
    return nullptr;
}

inline PyObject *call(int (*run)(void **), const halide_filter_metadata_t &function, PyObject *args, PyObject *named) {
    std::vector<PyObject *> given;
    if (!arrange(function, args, named, given)) return nullptr;
    std::vector<Argument> arguments(given.size());
    std::vector<void *> pointers;
    bool has_fortran = false;
    for (size_t at = 0; at < given.size(); at++) {
        const halide_filter_argument_t &declared = function.arguments[at];
        Argument &argument = arguments[at];
        bool is_scalar = declared.kind == halide_argument_kind_input_scalar;
        if (!(is_scalar ? argument.take_scalar(given[at], declared) : argument.take_buffer(given[at], declared)))
            return nullptr;
        pointers.push_back(is_scalar ? static_cast<void *>(&argument.scalar) : &argument.buffer);
        has_fortran |= argument.is_only_fortran();
    }
    // An array in Fortran's order keeps its axes. One row is in both orders, so it goes with the other arguments.
    for (Argument &argument : arguments)
        if (has_fortran && argument.is_fortran()) std::reverse(argument.dims.begin(), argument.dims.end());

    std::string message, *outer = messages();
    messages() = &message;
    PyThreadState *thread = PyEval_SaveThread();
    int code = run(pointers.data());
    for (Argument &argument : arguments)
        if (!code && argument.buffer.device_dirty())
            code = argument.buffer.device_interface->copy_to_host(nullptr, &argument.buffer);
    PyEval_RestoreThread(thread);
    messages() = outer;
    if (code) return fail(code, message);
    Py_RETURN_NONE;
}

}  // namespace kallitype_python
