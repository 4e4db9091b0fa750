// The module itself. HALIDE_PYTHON_EXTENSION_FUNCTIONS is `X(first) X(second)`, and so on.
namespace Halide {
namespace PythonExtensions {
#define X(name) PyObject *name(PyObject *, PyObject *, PyObject *);
HALIDE_PYTHON_EXTENSION_FUNCTIONS
#undef X
}  // namespace PythonExtensions
}  // namespace Halide

namespace kallitype_python {

#ifndef HALIDE_PYTHON_EXTENSION_OMIT_ERROR_AND_PRINT_HANDLERS
static void on_print(void *, const char *text) {
    PyGILState_STATE state = PyGILState_Ensure();
    PySys_FormatStdout("%s", text);
    PyGILState_Release(state);
}

static void on_error(void *context, const char *text) {
    if (messages()) *messages() += text;
    else halide_default_error(context, text);
}
#endif

static PyMethodDef methods[] = {
#define X(name) {#name, (PyCFunction)(void (*)())Halide::PythonExtensions::name, METH_VARARGS | METH_KEYWORDS, nullptr},
    HALIDE_PYTHON_EXTENSION_FUNCTIONS
#undef X
    {nullptr, nullptr, 0, nullptr}};

}  // namespace kallitype_python

#define KALLITYPE_DEFINE_MODULE(name) \
    PyMODINIT_FUNC PyInit_##name() { \
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, #name, nullptr, -1, kallitype_python::methods, \
                                         nullptr, nullptr, nullptr, nullptr}; \
        KALLITYPE_SET_HANDLERS \
        return PyModule_Create(&definition); \
    }
#ifdef HALIDE_PYTHON_EXTENSION_OMIT_ERROR_AND_PRINT_HANDLERS
#define KALLITYPE_SET_HANDLERS
#else
#define KALLITYPE_SET_HANDLERS \
    halide_set_custom_print(kallitype_python::on_print); \
    halide_set_error_handler(kallitype_python::on_error);
#endif
#define KALLITYPE_EXPAND_AND_DEFINE_MODULE(name) KALLITYPE_DEFINE_MODULE(name)

KALLITYPE_EXPAND_AND_DEFINE_MODULE(HALIDE_PYTHON_EXTENSION_MODULE_NAME)
