//! What variables start as.

use super::types::Type;
use super::{Operand, Parsed, Parser, Value};
use crate::emit::list;

/// A scalar of a variable.
pub struct Item {
    pub offset: u64,
    pub value: Value,
}

/// In order. All else is zero.
type Items = Vec<Item>;

impl Parser<'_> {
    /// Also gives an array its length, if that was left out.
    pub(super) fn initialiser(&mut self, ty: &mut Type) -> Parsed<Items> {
        let mut items = Vec::new();
        let count = self.initialise(ty, 0, &mut items)?;
        if let Type::Array(_, length @ 0) = ty {
            *length = count;
        }
        Ok(items)
    }

    /// Gives the number of elements.
    fn initialise(&mut self, ty: &Type, offset: u64, items: &mut Items) -> Parsed<u64> {
        let mut count = 0;
        if matches!(ty, Type::Array(..)) && self.peek().starts_with('"') {
            for byte in self.string()? {
                let value = Value::new(Type::CHAR, Operand::Number((byte as i8).into()));
                items.push(Item { offset: offset + count, value });
                count += 1;
            }
        } else if self.peek() == "{" && (self.ahead(1), self.ahead(2)) == ("0", "}") {
            self.position += 3;
            count = 1;
        } else if self.eat("{") {
            self.list("}", |this| {
                let (part, within) = match ty {
                    Type::Array(element, length) if *length == 0 || count < *length => {
                        (Type::clone(element), count * this.layout(element).size)
                    }
                    Type::Record(at) if let Some(field) = this.records[*at].fields.get(count as usize) => {
                        (field.ty.clone(), field.offset)
                    }
                    _ => return Err("too many initialisers".into()),
                };
                count += 1;
                this.initialise(&part, offset + within, items).map(drop)
            })?;
        } else {
            let value = self.assignment()?;
            items.push(Item { offset, value: self.convert(value, ty)? });
        }
        Ok(count)
    }

    /// A packed struct of `size` bytes, with its type.
    pub(super) fn constant_data(&self, items: &Items, size: u64) -> Parsed<String> {
        if items.iter().any(|Item { value, .. }| value.is_place || matches!(value.operand, Operand::Register(_))) {
            return Err("an initialiser that is not constant".into());
        }
        let zeros = |bytes: u64| (format!("[{bytes} x i8]"), "zeroinitializer".to_owned());
        let mut fields = Vec::new();
        let mut end = 0;
        for run in
            items.chunk_by(|a, b| a.value.ty == b.value.ty && a.offset + self.layout(&a.value.ty).size == b.offset)
        {
            let start = run[0].offset;
            let ty = &run[0].value.ty;
            if start > end {
                fields.push(zeros(start - end));
            }
            fields.push((format!("[{} x {ty}]", run.len()), format!("[{}]", list(run.iter().map(|item| &item.value)))));
            end = start + run.len() as u64 * self.layout(ty).size;
        }
        if size > end {
            fields.push(zeros(size - end));
        }
        let values = list(fields.iter().map(|(ty, value)| format!("{ty} {value}")));
        Ok(format!("<{{ {} }}> <{{ {values} }}>", list(fields.iter().map(|(ty, _)| ty))))
    }
}
