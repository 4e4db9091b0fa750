//! One walk over the expressions of a definition, which finds all that its rules are about.

use kallitype_ir::{Expr, ExprSet, Op, Result, Symbol, Type, error};

use super::domain::RDom;
use super::limits::MAX_NODES;
use super::uniform::is_uniform;
use super::untyped::require_type;
use super::var::implicit_index;
use crate::ops::random;

/// What some expressions mention, each in the order of first use.
#[derive(Default)]
pub(crate) struct Mentions {
    seen: ExprSet,
    /// Variables that are neither uniform nor of a reduction domain.
    pub free: Vec<Symbol>,
    pub domains: Vec<RDom>,
    pub calls: Vec<Expr>,
    /// Uses of `scatter` and `gather`.
    pub bundles: Vec<Expr>,
    pub has_random: bool,
}

impl Mentions {
    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Self> {
        let mut mentions = Self::default();
        for expr in exprs {
            mentions.add(expr)?;
        }
        Ok(mentions)
    }

    pub fn add(&mut self, expr: &Expr) -> Result<()> {
        let mut room = MAX_NODES.saturating_sub(self.seen.len());
        expr.visit_unseen(&mut self.seen, |node| {
            match node.op() {
                Op::Var(symbol) if random::is_point(symbol) => self.has_random = true,
                Op::Var(symbol) => match RDom::of(symbol) {
                    Some(domain) if !self.domains.iter().any(|known| known.is(&domain)) => self.domains.push(domain),
                    None if !is_uniform(symbol) => self.free.push(symbol.clone()),
                    _ => {}
                },
                Op::Call { .. } => self.calls.push(node.clone()),
                Op::Bundle => self.bundles.push(node.clone()),
                _ => {}
            }
            room = room.saturating_sub(1);
            room > 0
        });
        for symbol in &self.free {
            require_type(&Expr::var(Type::HANDLE, symbol))?;
        }
        if room == 0 {
            return Err(error!(
                Limit,
                "a definition may have at most {MAX_NODES} operations; split it among several Funcs"
            ));
        }
        Ok(())
    }

    /// How many implicit variables a placeholder on the left must stand for.
    pub fn implicit_count(&self) -> usize {
        self.free.iter().filter_map(|symbol| implicit_index(symbol.id())).max().map_or(0, |index| index + 1)
    }
}
