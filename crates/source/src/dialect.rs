//! What differs among the languages that the printer writes. Types are those that `native` leaves, and operands are
//! names or literals. The defaults are C's.

use kallitype_ir::{Combiner, Expr, MathFn, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Private,
}

#[derive(Clone, Debug)]
pub struct Array {
    pub name: String,
    pub ty: Type,
    pub space: Space,
    /// Text for the position of the element at offset zero, in a language without pointers.
    pub origin: String,
    pub unit: Unit,
    /// The offset that larger ones are cut to, in a language that refuses them even in code that never runs.
    pub last: Option<u64>,
}

/// What an array is declared to be made of, in a language whose memory has only a few types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Word,
    AtomicWord,
    HalfWord,
}

impl Array {
    pub fn new(name: String, ty: Type, space: Space) -> Self {
        Self { name, ty, space, origin: String::new(), unit: Unit::Word, last: None }
    }

    pub fn element(&self, offset: &str) -> String {
        match self.last {
            Some(last) => format!("{}[min(u32({offset}), {last}u)]", self.name),
            None => format!("{}[{offset}]", self.name),
        }
    }
}

/// The word that holds an element.
pub struct Cell {
    pub pointer: String,
    /// The position of the element's lowest bit in the word.
    pub shift: String,
}

impl Cell {
    /// One that the element has to itself.
    pub fn whole(pointer: String) -> Self {
        Self { pointer, shift: "0u".to_owned() }
    }
}

pub trait Dialect: Sized {
    /// Whether the code runs on a CPU, where there are vectors and pointers, and an index has 64 bits.
    const IS_HOST: bool = false;
    /// Whether `load` and `store` can move several aligned elements at once.
    const WIDE_ACCESSES: bool;
    /// Whether comparisons with a NaN are sure to be false.
    const COMPARES_NAN: bool;
    /// A `uint32` zero that the driver's compiler cannot see through.
    const HIDDEN_ZERO: &str = "0u";
    const BARRIER: &str = "";
    const FLOAT_ABS: &str;
    const POP_COUNT: &str;
    const LEADING_ZEROS: &str;

    /// `bits` is encoded as in `Op::Const`.
    fn literal(ty: Type, bits: u64) -> String;
    fn type_name(ty: Type) -> String;
    fn reinterpret(ty: Type, value: &str) -> String;
    /// A built-in function, if it is accurate for all arguments.
    fn function(function: MathFn, ty: Type) -> Option<&'static str>;

    fn declaration(ty: Type, name: &str, value: &str, _mutable: bool) -> String {
        format!("{} {name} = {value}", Self::type_name(ty))
    }

    fn private_array(ty: Type, name: &str, len: u64) -> String {
        format!("{} {name}[{len}]", Self::type_name(ty))
    }

    fn convert(ty: Type, value: &str) -> String {
        format!("({}){value}", Self::type_name(ty))
    }

    fn select(condition: &str, if_true: &str, if_false: &str) -> String {
        format!("{condition} ? {if_true} : {if_false}")
    }

    /// A float that a compiler can neither fuse nor reassociate with what is done to it. In C it is enough that a
    /// function with strict operations is compiled without contraction.
    fn opaque(_ty: Type, value: &str) -> String {
        value.to_owned()
    }

    /// The zero-extended bits of consecutive elements; on the host, their values.
    fn load(array: &Array, offset: &str, lanes: u16) -> String;
    /// There is text for each lane; on the host, for the whole vector.
    fn store(array: &Array, offset: &str, lanes: u16, bits: &[String]) -> String;

    /// There is none if the language cannot update such an element atomically.
    fn atomic_cell(array: &Array, offset: &str) -> Option<Cell>;
    /// The update of a `uint32` cell by anything but `Mul`.
    fn atomic_function(how: Combiner) -> Option<String>;
    fn atomic_load(cell: &str) -> String;
    /// Tries to replace `old` in the cell by `new`. Sets `failed`, and `old` to what was there.
    fn exchange(word: Type, cell: &str, old: &str, new: &str, failed: &str) -> String;

    /// Text for an operation that the dialect writes in its own way.
    fn own_operation(&mut self, _expr: &Expr, _args: &[String]) -> Option<String> {
        None
    }
}
