/* The text of errors and of `print`. */

/* Counts what does not fit, so that a long message can be written again into more room. */
typedef struct {
    char *bytes;
    size_t room, length;
} kt_text;

static void kt_put(kt_text *text, char letter) {
    if (text->length < text->room) text->bytes[text->length] = letter;
    text->length++;
}

static void kt_put_string(kt_text *text, const char *string) {
    while (*string) kt_put(text, *string++);
}

static void kt_put_number(kt_text *text, uint64_t number, uint32_t base) {
    if (number >= base) kt_put_number(text, number / base, base);
    kt_put(text, "0123456789abcdef"[number % base]);
}

static void kt_put_float(kt_text *text, char kind, uint64_t slot) {
    double value;
    memcpy(&value, &slot, sizeof value);
    if (kind != 'e') {
        uint32_t bits = kind == 'B' ? (uint32_t)slot << 16 : (uint32_t)slot;
        float single;
        memcpy(&single, &bits, sizeof single);
        value = kind == 'h' ? kt_from_float16((uint16_t)slot) : single;
    }
    const char *format = kind == 'e' ? "%e" : "%f";
    char digits[64];
#if defined(_WIN32) && defined(KALLITYPE_FRONT_END)
    /* There snprintf exists only in the headers, and a va_list is the address of the arguments. */
    __stdio_common_vsprintf(2, digits, sizeof digits, format, NULL, (char *)&value);
#else
    snprintf(digits, sizeof digits, format, value);
#endif
    kt_put_string(text, value == value ? digits : "nan");
}

static void kt_put_type(kt_text *text, uint32_t type) {
    static const char *const names[] = {"int", "uint", "float", "handle", "bfloat"};
    uint32_t code = type & 255, bits = type >> 8 & 255, lanes = type >> 16;
    bool is_bool = code == halide_type_uint && bits == 1;
    kt_put_string(text, is_bool ? "bool" : code <= halide_type_bfloat ? names[code] : "unknown");
    if (!is_bool) kt_put_number(text, bits, 10);
    if (lanes == 1) return;
    kt_put(text, 'x');
    kt_put_number(text, lanes, 10);
}

static void kt_format(kt_text *text, const char *format, const uint64_t *shown, bool is_line) {
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            kt_put(text, *format);
            continue;
        }
        uint64_t value = *shown++;
        if (*format == 's') {
            kt_put_string(text, (const char *)(uintptr_t)value);
        } else if (*format == 'b') {
            kt_put_string(text, value ? "true" : "false");
        } else if (*format == 't') {
            kt_put_type(text, (uint32_t)value);
        } else if (*format == 'd' || *format == 'u' || *format == 'x') {
            bool is_negative = *format == 'd' && (int64_t)value < 0;
            kt_put_string(text, is_negative ? "-" : *format == 'x' ? "0x" : "");
            kt_put_number(text, is_negative ? 0 - value : value, *format == 'x' ? 16 : 10);
        } else {
            kt_put_float(text, *format, value);
        }
    }
    if (is_line) kt_put(text, '\n');
    kt_put(text, 0);
}

static void kt_say(kallitype_call *call, const char *format, const uint64_t *shown, bool is_error) {
    char bytes[1024];
    kt_text text = {bytes, sizeof bytes, 0};
    kt_format(&text, format, shown, !is_error);
    bytes[sizeof bytes - 1] = 0;
    char *more = text.length > text.room ? (char *)malloc(text.length) : NULL;
    if (more) {
        text.bytes = more, text.room = text.length, text.length = 0;
        kt_format(&text, format, shown, !is_error);
    }
    (is_error ? halide_error : halide_print)(call->user_context, text.bytes);
    free(more);
}

KT_WEAK int32_t kallitype_fail(kallitype_call *call, int32_t code, const char *format, const uint64_t *shown) {
    int32_t none = 0;
    if (!call->is_trial &&
        __atomic_compare_exchange_n(&call->status, &none, code, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        kt_say(call, format, shown, true);
    return code;
}

KT_WEAK int32_t kallitype_print(kallitype_call *call, const char *format, const uint64_t *shown) {
    kt_say(call, format, shown, false);
    return 0;
}

/* Fails with a message that starts with a title, and shows up to five numbers. */
static int32_t kt_refuse(kallitype_call *call, int32_t code, const char *format, const char *title, int64_t a,
                         int64_t b, int64_t c, int64_t d, int64_t e) {
    uint64_t shown[] = {KT_TEXT(title), (uint64_t)a, (uint64_t)b, (uint64_t)c, (uint64_t)d, (uint64_t)e};
    return kallitype_fail(call, code, format, shown);
}

#define KT_REFUSE(code, title, fault, a, b) kt_refuse(call, code, "%s " fault, title, a, b, 0, 0, 0)
