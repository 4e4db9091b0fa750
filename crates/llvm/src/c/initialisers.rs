//! What variables start as.

use super::types::Type;
use super::{Operand, Parsed, Parser, Value};
use crate::emit::list;

/// Values with their offsets, in order. All else is zero.
type Items = Vec<(u64, Value)>;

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
                items.push((offset + count, Value::new(Type::CHAR, Operand::Number((byte as i8).into()))));
                count += 1;
            }
        } else if self.peek() == "{" && (self.ahead(1), self.ahead(2)) == ("0", "}") {
            (self.position, count) = (self.position + 3, 1);
        } else if self.eat("{") {
            self.list("}", |this| {
                let (part, within) = match ty {
                    Type::Array(element, length) if *length == 0 || count < *length => {
                        (Type::clone(element), count * this.layout(element).0)
                    }
                    Type::Record(at) if let Some(field) = this.records[*at].fields.get(count as usize) => {
                        (field.1.clone(), field.2)
                    }
                    _ => return Err("too many initialisers".into()),
                };
                count += 1;
                this.initialise(&part, offset + within, items).map(drop)
            })?;
        } else {
            let value = self.assignment()?;
            items.push((offset, self.convert(value, ty)?));
        }
        Ok(count)
    }

    /// A packed struct of `size` bytes, with its type.
    pub(super) fn constant_data(&self, items: &Items, size: u64) -> Parsed<String> {
        if items.iter().any(|(_, value)| value.is_place || matches!(value.operand, Operand::Register(_))) {
            return Err("an initialiser that is not constant".into());
        }
        let zeros = |bytes: u64| (format!("[{bytes} x i8]"), "zeroinitializer".to_owned());
        let (mut fields, mut end) = (Vec::new(), 0);
        for run in items.chunk_by(|a, b| a.1.ty == b.1.ty && a.0 + self.layout(&a.1.ty).0 == b.0) {
            let (start, ty) = (run[0].0, &run[0].1.ty);
            fields.extend((start > end).then(|| zeros(start - end)));
            fields.push((format!("[{} x {ty}]", run.len()), format!("[{}]", list(run.iter().map(|item| &item.1)))));
            end = start + run.len() as u64 * self.layout(ty).0;
        }
        fields.extend((size > end).then(|| zeros(size - end)));
        let values = list(fields.iter().map(|(ty, value)| format!("{ty} {value}")));
        Ok(format!("<{{ {} }}> <{{ {values} }}>", list(fields.iter().map(|field| &field.0))))
    }
}
