//! Which names a pipeline's function can have.
//!
//! The function's own source never spells its name as an identifier, so any name that the linker can take compiles
//! there. What limits it is the header, the runtime, and the compilers' right to call the C library unasked.

use kallitype_ir::{Result, error};

use crate::parts::{ABI, SYSTEM};
use crate::text::identifier;

/// The functions of `<math.h>` and `<complex.h>`. Each has forms that end in `f` and `l`.
const MATHS: &str = "acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin casinh catan catanh cbrt ccos \
    ccosh ceil cexp cimag clog conj copysign cos cosh cpow cproj creal csin csinh csqrt ctan ctanh erf erfc exp exp10 \
    exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 \
    logb lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round roundeven scalbln scalbn \
    sin sincos sinh sqrt tan tanh tgamma trunc";

/// The rest of the standard C library, but for its atomics and threads.
const STANDARD: &str = "EOF FILE _Exit abort abs aligned_alloc asctime assert at_quick_exit atof atol atoll bsearch \
    clearerr clock ctime difftime div errno exit fclose feof ferror fflush fgetc fgetpos fgets fopen fpclassify \
    fprintf fputc fputs fread freopen fscanf fseek fsetpos ftell fwrite getc getchar gmtime isalnum isalpha isblank \
    iscntrl isdigit isfinite isgraph isinf islower isnan isnormal isprint ispunct isspace isupper isxdigit labs ldiv \
    llabs lldiv localeconv localtime longjmp mktime perror printf putc putchar puts qsort quick_exit raise rand \
    realloc remove rename rewind scanf setbuf setjmp setlocale setvbuf signal signbit sprintf srand sscanf stderr \
    stdin stdout strftime strtod strtof strtol strtold strtoll strtoul strtoull system time tmpfile tmpnam tolower \
    toupper ungetc va_arg va_copy va_end va_list va_start vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf";

/// What `<wchar.h>` has, which C++ brings into the header, besides the names that start with `wcs` and `wmem`.
const WIDE: &str = "WEOF btowc fgetwc fgetws fputwc fputws fwide fwprintf fwscanf getwc getwchar mbrlen mbrtowc \
    mbsinit mbsnrtowcs mbsrtowcs mbstate_t open_wmemstream putwc putwchar swprintf swscanf ungetwc vfwprintf vfwscanf \
    vswprintf vswscanf vwprintf vwscanf wcpcpy wcpncpy wcrtomb wctob wcwidth wint_t wprintf wscanf";

/// What the header's own includes declare, with the usual extensions of `<string.h>`.
const INCLUDED: &str = "SIZE_MAX SIZE_WIDTH basename bcmp bcopy bzero explicit_bzero ffs ffsl ffsll index locale_t \
    max_align_t memccpy memchr memfrob memmem mempcpy memrchr nullptr_t offsetof ptrdiff_t rawmemchr rindex \
    sigabbrev_np sigdescr_np size_t stpcpy stpncpy strcasecmp strcasestr strcat strchr strchrnul strcmp strcoll strcpy \
    strcspn strdup strdupa strerror strerror_r strerrordesc_np strerrorname_np strfry strlcat strlcpy strncasecmp \
    strncat strncmp strncpy strndup strndupa strnlen strpbrk strrchr strsep strsignal strspn strstr strtok strtok_r \
    strverscmp strxfrm unreachable";

/// `label` as an identifier, with an underscore after it if the C library has taken it.
pub fn function_name(label: &str) -> Result<String> {
    let name = unreserved_name(label)?;
    Ok(if is_in_c_library(&name) { name + "_" } else { name })
}

/// `label` as an identifier, unless that would take the place of something in the runtime.
pub fn unreserved_name(label: &str) -> Result<String> {
    let name = identifier(label);
    let is_word_of =
        |text: &str| text.split(|letter: char| letter != '_' && !letter.is_alphanumeric()).any(|word| word == name);
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_reserved =
        starts_with(&["kt_", "KT_", "kallitype_", "KALLITYPE_", "halide_cuda_", "halide_opencl_", "halide_vulkan_"])
            || starts_with(&["halide_", "HALIDE_"]) && is_word_of(ABI)
            || ["main", "dlopen", "dlsym"].contains(&name.as_str())
            || [" ", "*"].iter().any(|before| SYSTEM.contains(&format!("{before}{name}(")));
    if is_reserved {
        return Err(error!(Argument, "{name} is a name that the runtime uses; give the function another"));
    }
    Ok(name)
}

fn is_in_c_library(name: &str) -> bool {
    let is_in = |list: &str, name: &str| list.split_whitespace().any(|word| word == name);
    let has_form = |starts: &[&str], ends: &[&str]| {
        starts.iter().any(|start| name.starts_with(start)) && ends.iter().any(|end| name.ends_with(end))
    };
    let plain = name.strip_suffix("_l").or(name.strip_suffix("_unlocked")).unwrap_or(name);
    let after_wide_prefix = name.strip_prefix("wcs").or(name.strip_prefix("wmem"));
    [MATHS, STANDARD].iter().any(|list| is_in(list, name))
        || [WIDE, INCLUDED].iter().any(|list| is_in(list, plain))
        || after_wide_prefix.is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_lowercase()))
        || name.strip_suffix(['f', 'l']).is_some_and(|stem| is_in(MATHS, stem))
        // `<stdint.h>` keeps these for itself.
        || has_form(&["int", "uint"], &["_t"])
        || has_form(&["INT", "UINT", "PTRDIFF_", "SIG_ATOMIC_", "WCHAR_", "WINT_"], &["_MIN", "_MAX", "_WIDTH", "_C"])
}
