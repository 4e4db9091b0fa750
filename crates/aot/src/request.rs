//! C that reads the arguments of a request from `kt_slots`, in order.

use kallitype_ir::{Array, Type};

use crate::text::{bits_type, c_string, c_type, halide_type, join};

#[derive(Default)]
pub struct Reader {
    /// The statements so far.
    pub text: String,
    /// The first slot that is not read yet.
    pub slot: usize,
    /// Those that are read so far, which are the elements of `kt_arrays`.
    pub arrays: Vec<Array>,
}

impl Reader {
    /// Gives the name of the variable that holds it.
    pub fn scalar(&mut self, ty: Type) -> String {
        let slot = self.slot;
        self.slot += 1;
        let held = c_type(ty);
        let bits = bits_type(ty);
        self.text += &format!(
            "{bits} kt_bits{slot} = ({bits})kt_slots[{slot}];\n{held} kt_scalar{slot};\n\
             memcpy(&kt_scalar{slot}, &kt_bits{slot}, sizeof kt_bits{slot});\n"
        );
        format!("kt_scalar{slot}")
    }

    /// Gives its position in `kt_arrays`. In a bounds query only its mins and extents are passed. `title` starts the
    /// message if it is too large.
    pub fn array(&mut self, array: Array, is_query: bool, title: &str) -> usize {
        let position = self.arrays.len();
        self.text += &format!(
            "if (kallitype_take_array(kt_call, {}, kt_slots + {}, {is_query}, kt_arrays + {position}))\n    \
             return halide_error_code_buffer_extents_too_large;\n",
            c_string(title),
            self.slot
        );
        self.slot += if is_query { 2 * array.rank } else { 2 + 3 * array.rank };
        self.arrays.push(array);
        position
    }

    /// The statements, after the declaration of `kt_arrays` and of room for their shapes.
    pub fn statements(&self) -> String {
        let mut rows = Vec::new();
        let mut dims = 0;
        for array in &self.arrays {
            let ty = halide_type(array.ty);
            rows.push(format!("{{0, NULL, NULL, 0, {ty}, {}, kt_dims + {dims}, NULL}}", array.rank));
            dims += array.rank;
        }
        let rows = join(rows);
        format!("halide_dimension_t kt_dims[{}];\nhalide_buffer_t kt_arrays[] = {{{rows}}};\n{}", dims + 1, self.text)
    }
}
