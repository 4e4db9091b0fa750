//! Which iterations of an update can touch one element. Loops whose iterations cannot may run in any order.
//!
//! ```text
//! f[4 * r.y + r.x] += 1         with r.x in 0..4, no two iterations meet
//! f[2 * r.x] = f[2 * r.y + 1]   no iteration reads what another writes, but those that share r.x write one element
//! f[r.x, (r.y + 1) % 2] = f[r.x - 1, r.y % 2]     iterations that share r.y write one row and read the other
//! ```

use kallitype_arith::{Linear, Range, Ranges, gcd};
use kallitype_ir::{Expr, ExprMap, ExprSet, Op, Symbol, Type, deep};

use crate::plan::{Definition, Domain};

/// The elements of its own Func that an update writes and reads.
pub(super) struct Accesses {
    written: Access,
    read: Vec<Access>,
    variables: Vec<Variable>,
}

/// What is known of each coordinate.
struct Access {
    affine: Vec<Option<Coordinate>>,
    cyclic: Vec<Option<Cycle>>,
}

/// A value that depends only on a remainder of `phase`.
#[derive(Clone)]
struct Cycle {
    /// Without a constant.
    phase: Linear,
    /// The constant for each remainder.
    values: Vec<Expr>,
}

/// Longer cycles are not followed.
const MAX_PERIOD: i64 = 16;

struct Coordinate {
    /// The multiples of the definition's variables, and the constant.
    varying: Linear,
    /// The multiples of what is the same in all iterations.
    invariant: Linear,
    /// That of `varying`.
    range: Range,
}

/// One of the definition's variables.
struct Variable {
    expr: Expr,
    /// Where it is a constant.
    extent: Option<i64>,
}

impl Accesses {
    pub fn of(func: &Symbol, definition: &Definition) -> Self {
        let mut forms = Forms { definition, func, known: ExprMap::default(), ranges: Ranges::default() };
        let mut variables = Vec::new();
        for iterator in &definition.iterators {
            let mut variable = Variable { expr: Expr::var(Type::I32, &iterator.symbol), extent: None };
            if let Domain::Reduction { min, extent } = &iterator.domain {
                variable.extent = forms.constant(extent);
                if let (Some(min), Some(extent)) = (forms.constant(min), variable.extent) {
                    forms.ranges.learn(&variable.expr, Range::new(min, min + extent - 1));
                }
            }
            variables.push(variable);
        }
        let mut read = Vec::new();
        let mut seen = ExprSet::default();
        for expr in definition.exprs() {
            expr.visit_unseen(&mut seen, |node| {
                if matches!(node.op(), Op::Call { callee, .. } if callee == func) {
                    read.push(forms.access(node.args()));
                }
                true
            });
        }
        Self { written: forms.access(&definition.site), read, variables }
    }

    /// For each variable, whether it is the same in any two iterations that conflict and agree on the `fixed` ones.
    pub fn independent(&self, fixed: &[bool]) -> Vec<bool> {
        let mut independent = vec![true; fixed.len()];
        for other in self.read.iter().chain([&self.written]) {
            let Some(equal) = self.equal_when_meeting(other, fixed) else { continue };
            for (is_independent, is_equal) in independent.iter_mut().zip(equal) {
                *is_independent &= is_equal;
            }
        }
        independent
    }

    /// The variables that must agree if one iteration writes what another accesses at `other`; `None` if none can.
    fn equal_when_meeting(&self, other: &Access, fixed: &[bool]) -> Option<Vec<bool>> {
        // Pairs of coordinates that differ only by a constant.
        let mut parallel = Vec::new();
        for (written, other) in self.written.affine.iter().zip(&other.affine) {
            let (Some(written), Some(other)) = (written, other) else { continue };
            if written.invariant != other.invariant {
                continue;
            }
            if never_equal(written, other) {
                return None;
            }
            if written.varying.terms == other.varying.terms {
                parallel.push((&written.varying, &other.varying));
            }
        }
        let mut equal = fixed.to_vec();
        for (is_equal, variable) in equal.iter_mut().zip(&self.variables) {
            *is_equal |= variable.extent.is_some_and(|extent| extent <= 1);
        }
        loop {
            if self.is_out_of_step(other, &equal) {
                return None;
            }
            let mut has_learnt = false;
            for (written, other) in &parallel {
                let gap = (written.constant - other.constant).abs();
                let mut unsettled = self.unsettled_terms(written, &equal);
                let Some(largest) = unsettled.pop() else {
                    if gap != 0 {
                        return None;
                    }
                    continue;
                };
                // Like a leading digit, the largest term is settled if the rest cannot make up one step of it.
                if self.reach(&unsettled).is_some_and(|reach| reach + i128::from(gap) < largest.step.into()) {
                    equal[largest.variable] = true;
                    has_learnt = true;
                }
            }
            if !has_learnt {
                return Some(equal);
            }
        }
    }

    /// Whether some coordinate of `other` always differs from the written one, in iterations that agree on `equal`.
    fn is_out_of_step(&self, other: &Access, equal: &[bool]) -> bool {
        self.written.cyclic.iter().zip(&other.cyclic).any(|pair| {
            let (Some(written), Some(other)) = pair else { return false };
            written.is_in_phase_with(other)
                && self.unsettled_terms(&written.phase, equal).is_empty()
                && written.values.iter().zip(&other.values).all(|(a, b)| a != b)
        })
    }

    /// The terms of `form` whose variables may differ between two iterations, smallest step first.
    fn unsettled_terms(&self, form: &Linear, equal: &[bool]) -> Vec<Term> {
        let mut terms = Vec::new();
        for (variable, Variable { expr, .. }) in self.variables.iter().enumerate() {
            let step = form.coefficient(expr).abs();
            if step != 0 && !equal[variable] {
                terms.push(Term { variable, step });
            }
        }
        terms.sort_by_key(|term| term.step);
        terms
    }

    /// The most by which the sum of `terms` can differ between two iterations.
    fn reach(&self, terms: &[Term]) -> Option<i128> {
        terms.iter().map(|term| Some(i128::from(term.step * (self.variables[term.variable].extent? - 1)))).sum()
    }
}

impl Cycle {
    fn is_in_phase_with(&self, other: &Self) -> bool {
        self.phase == other.phase && self.values.len() == other.values.len()
    }

    /// That of `expr`, if it takes a small remainder, or computes something from constants and one such remainder.
    fn of(expr: &Expr, args: &[Form]) -> Option<Self> {
        if let Some(cycle) = args.iter().find_map(|arg| arg.cycle.as_ref()) {
            let value_at = |remainder: usize| {
                let operands = expr.args().iter().zip(args).map(|(operand, form)| match &form.cycle {
                    Some(own) if own.is_in_phase_with(cycle) => own.values[remainder].clone(),
                    _ => operand.clone(),
                });
                expr.with_args(operands).fold()
            };
            let values = (0..cycle.values.len()).map(value_at).collect::<Option<_>>()?;
            return Some(Self { phase: cycle.phase.clone(), values });
        }
        let period = match expr.parts() {
            (Op::Mod, [_, divisor]) => divisor.as_i64()?,
            (Op::And, [_, mask]) => mask.as_i64()?.checked_add(1).filter(|period| period.count_ones() == 1)?,
            _ => return None,
        };
        let dividend = args[0].linear.clone().filter(|_| (2..=MAX_PERIOD).contains(&period))?;
        let values = (0..period).map(|step| Expr::int(Type::I32, (step + dividend.constant).rem_euclid(period)));
        Some(Self { values: values.collect(), phase: Linear { constant: 0, ..dividend } })
    }
}

/// How far a coordinate moves for each step of one variable.
struct Term {
    variable: usize,
    step: i64,
}

/// Whether two coordinates differ in every pair of iterations, by their remainders or by their ranges.
fn never_equal(a: &Coordinate, b: &Coordinate) -> bool {
    let step = gcd(a.varying.content(), b.varying.content());
    let remainders_differ = step != 0 && (a.varying.constant - b.varying.constant) % step != 0;
    remainders_differ || a.range.high < b.range.low || b.range.high < a.range.low
}

/// Finds the affine forms of one definition's coordinates.
struct Forms<'a> {
    definition: &'a Definition,
    func: &'a Symbol,
    known: ExprMap<Form>,
    ranges: Ranges,
}

#[derive(Clone)]
struct Form {
    /// Its atoms are the definition's variables, and invariants.
    linear: Option<Linear>,
    cycle: Option<Cycle>,
    /// Whether the expression is the same in all iterations.
    is_invariant: bool,
}

impl Forms<'_> {
    fn access(&mut self, coordinates: &[Expr]) -> Access {
        Access {
            affine: coordinates.iter().map(|coordinate| self.coordinate(coordinate)).collect(),
            cyclic: coordinates.iter().map(|coordinate| self.form(coordinate).cycle).collect(),
        }
    }

    fn coordinate(&mut self, expr: &Expr) -> Option<Coordinate> {
        let (invariant, varying) = self.form(expr).linear?.split(|atom, _| !self.is_variable(atom));
        Some(Coordinate { range: self.ranges.of_linear(&varying), varying, invariant })
    }

    fn constant(&mut self, expr: &Expr) -> Option<i64> {
        self.form(expr).linear?.as_constant()
    }

    fn is_variable(&self, expr: &Expr) -> bool {
        self.definition.iterators.iter().any(|iterator| Some(&iterator.symbol) == expr.as_var())
    }

    fn form(&mut self, expr: &Expr) -> Form {
        if let Some(known) = self.known.get(expr) {
            return known.clone();
        }
        let args: Vec<Form> = deep(|| expr.args().iter().map(|arg| self.form(arg)).collect());
        let varies = match expr.op() {
            Op::Extern(_) | Op::Bundle => true,
            Op::Call { callee, .. } => callee == self.func,
            _ => self.is_variable(expr),
        };
        let is_invariant = !varies && args.iter().all(|arg| arg.is_invariant);
        let mut linear = None;
        if expr.ty() == Type::I32 {
            let is_atom = is_invariant || self.is_variable(expr);
            linear = combined(expr.op(), &args).filter(fits_a_coordinate).or_else(|| is_atom.then(|| Linear::of(expr)));
        }
        let form = Form { linear, cycle: Cycle::of(expr, &args), is_invariant };
        self.known.insert(expr.clone(), form.clone());
        form
    }
}

/// The result of a linear operation on linear operands.
fn combined(op: &Op, args: &[Form]) -> Option<Linear> {
    let operand = |at: usize| args[at].linear.clone();
    match op {
        Op::Likely | Op::Promise => operand(0),
        Op::Add => Some(operand(0)?.plus_linear(&operand(1)?, 1)),
        Op::Sub => Some(operand(0)?.plus_linear(&operand(1)?, -1)),
        Op::Mul => match operand(0)?.as_constant() {
            Some(factor) => Some(operand(1)?.times(factor)),
            None => Some(operand(0)?.times(operand(1)?.as_constant()?)),
        },
        _ => None,
    }
}

/// Larger numbers would have wrapped.
fn fits_a_coordinate(form: &Linear) -> bool {
    let fits = |number: i64| i32::try_from(number).is_ok();
    fits(form.constant) && form.terms.iter().all(|(_, coefficient)| fits(*coefficient))
}
