//! Enumerations as data, so that each binding can generate its own from them.

/// A type whose values have names and numbers outside Rust.
pub trait Enumeration: Copy + PartialEq + 'static {
    const NAME: &'static str;
    const DOC: &'static str;
    /// If two have one value, the first is its proper name.
    const MEMBERS: &'static [Member<Self>];

    fn numbered(number: u32) -> Option<Self> {
        Self::MEMBERS.iter().find(|member| member.number == number).map(|member| member.value)
    }

    /// Empty for a value that no binding can name.
    fn member_name(self) -> &'static str {
        Self::MEMBERS.iter().find(|member| member.value == self).map_or("", |member| member.name)
    }

    fn description() -> Description {
        let members = Self::MEMBERS.iter().map(|&Member { name, number, .. }| Member { name, number, value: () });
        Description { name: Self::NAME, doc: Self::DOC.trim(), members: members.collect() }
    }
}

pub struct Member<T> {
    pub name: &'static str,
    pub number: u32,
    pub value: T,
}

/// An [`Enumeration`] without its type.
pub struct Description {
    pub name: &'static str,
    pub doc: &'static str,
    pub members: Vec<Member<()>>,
}

/// Gives names and numbers to the values of a type, or defines a new enum whose variants are numbered in order.
macro_rules! enumeration {
    (#[doc = $doc:literal] $name:ident = $ty:ty { $($member:ident = $number:literal => $value:expr,)+ }) => {
        #[doc = $doc]
        pub type $name = $ty;

        enumeration!(@members $doc $name $($member $number, $value;)+);
    };
    (#[doc = $doc:literal] $name:ident { $($member:ident,)+ }) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "the names are Halide's")]
        pub enum $name {
            $($member,)+
        }

        enumeration!(@members $doc $name $($member $name::$member as u32, $name::$member;)+);
    };
    (@members $doc:literal $name:ident $($member:ident $number:expr, $value:expr;)+) => {
        impl $crate::enumeration::Enumeration for $name {
            const NAME: &'static str = stringify!($name);
            const DOC: &'static str = $doc;
            const MEMBERS: &'static [$crate::enumeration::Member<Self>] =
                &[$($crate::enumeration::Member { name: stringify!($member), number: $number, value: $value },)+];
        }
    };
}

pub(crate) use enumeration;
