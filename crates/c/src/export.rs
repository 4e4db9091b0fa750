//! Makes functions with Rust's types into C's.

/// Exports each function under its own name, after any `prefix`, and defines `declare`, which adds them all to a header.
///
/// A function's first parameter is the [`Program`](crate::caller::Program). The others are
/// [`FromC`](crate::convert::FromC), and its result is [`IntoC`](crate::convert::IntoC).
macro_rules! functions {
    ($(#[doc = $doc:literal])* fn $($rest:tt)+) => {
        $crate::export::functions!(prefix ""; $(#[doc = $doc])* fn $($rest)+);
    };
    (prefix $prefix:literal; $(
        $(#[doc = $doc:literal])*
        fn $name:ident($caller:tt: Program $(, $parameter:ident: $ty:ty)* $(,)?) -> $result:ty $body:block
    )+) => {
        $(
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            unsafe extern "C" fn $name(
                caller: *mut $crate::caller::RawCaller,
                $($parameter: <$ty as $crate::convert::FromC>::Raw,)*
            ) -> <$result as $crate::convert::IntoC>::Raw {
                let call = |program: $crate::caller::Program<'_>| {
                    #[allow(clippy::too_many_arguments, reason = "they are those of Halide's function")]
                    fn body($caller: $crate::caller::Program<'_>, $($parameter: $ty),*) -> $result $body
                    // SAFETY: the header asks this of every argument.
                    $(let $parameter = unsafe { $crate::convert::FromC::from_c($parameter)? };)*
                    $crate::convert::IntoC::into_c(body(program, $($parameter),*), program)
                };
                // SAFETY: the header asks this of the caller.
                unsafe { $crate::caller::serve(caller, call) }
            }
        )+

        pub fn declare(header: &mut $crate::abi::Declarations) {
            use $crate::abi::CType;
            $(
                let result = <<$result as $crate::convert::IntoC>::Raw>::spelling(header);
                let parameters = [
                    "kallitype_caller *caller".to_owned(),
                    $(format!("{} {}", <<$ty as $crate::convert::FromC>::Raw>::spelling(header), stringify!($parameter)),)*
                ];
                header.functions += &$crate::abi::comment(&[$($doc),*]);
                header.functions += &format!("{result} {}({});\n", concat!($prefix, stringify!($name)), parameters.join(", "));
            )+
        }
    };
}

pub(crate) use functions;
