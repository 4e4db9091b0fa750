//! The state that every pass shares: the module being filled in, its symbols, and what is known of its arguments.

use kallitype_arith::Simplifier;
use kallitype_ir::{
    Check, ErrorKind, Expr, Fault, Feature, Location, Module, Phase, Piece, Request, Result, Service, ServiceId, Stmt,
    Symbol, Symbols, Target, Type, error, verify,
};
use rustc_hash::FxHashMap;

pub struct Context {
    /// Complete but for its body.
    pub module: Module,
    pub symbols: Symbols,
    /// Between passes it knows only what holds of the arguments.
    pub arith: Simplifier,
    /// The strides of each argument buffer, with its constraints applied.
    pub strides: FxHashMap<Symbol, Vec<Expr>>,
    pub origins: crate::gpu::Origins,
    pub computed: crate::profile::Computed,
}

/// An error to raise while running. Each `Piece::Value` of the message shows the next of `shown`.
pub struct Failure {
    pub kind: ErrorKind,
    pub fault: Fault,
    pub message: Vec<Piece>,
    pub shown: Vec<Expr>,
    pub location: Option<Location>,
}

impl Failure {
    /// A fault of the schedule, told as `parts` with one of `shown` between each two.
    pub fn of_schedule(fault: Fault, parts: &[&str], shown: &[&Expr], location: Option<&Location>) -> Self {
        let pieces = parts.iter().flat_map(|part| [Piece::Value, Piece::Text((*part).to_owned())]);
        Self {
            kind: ErrorKind::Schedule,
            fault,
            message: pieces.skip(1).collect(),
            shown: shown.iter().copied().cloned().collect(),
            location: location.cloned(),
        }
    }
}

impl Context {
    pub fn new(target: &Target) -> Self {
        let module = Module {
            target: target.clone(),
            scalars: Vec::new(),
            buffers: Vec::new(),
            queries: Vec::new(),
            checks: Vec::new(),
            body: Vec::new(),
            kernels: Vec::new(),
            services: Vec::new(),
            remarks: Vec::new(),
        };
        let arith = Simplifier::new(target.has(Feature::StrictFloat));
        let (symbols, strides, origins, computed) = Default::default();
        Self { module, symbols, arith, strides, origins, computed }
    }

    pub fn service(&mut self, service: Service) -> ServiceId {
        self.module.services.push(service);
        ServiceId(self.module.services.len() as u32 - 1)
    }

    /// A statement that asks for `service` and expects no results.
    pub fn request(&mut self, service: Service, args: Vec<Expr>) -> Stmt {
        Stmt::Request(Request { service: self.service(service), args, results: Vec::new() })
    }

    /// A statement that asks for `service`, and variables for its results, which have these types.
    pub fn question(&mut self, service: Service, args: Vec<Expr>, types: &[Type]) -> (Request, Vec<Expr>) {
        let results: Vec<_> = types.iter().map(|ty| (self.symbols.fresh("answer"), *ty)).collect();
        let answers = results.iter().map(|(symbol, ty)| Expr::var(*ty, symbol)).collect();
        (Request { service: self.service(service), args, results }, answers)
    }

    fn failure_service(Failure { kind, fault, message, shown, location }: Failure) -> (Service, Vec<Expr>) {
        (Service::Fail { kind, fault, message, types: shown.iter().map(Expr::ty).collect(), location }, shown)
    }

    /// A statement that ends the pipeline unless the simplified `condition` holds.
    pub fn assertion(&mut self, condition: &Expr, failure: Failure) -> Option<Stmt> {
        (condition.as_bool() != Some(true)).then(|| {
            let (service, args) = Self::failure_service(failure);
            Stmt::when(self.arith.not(condition), vec![self.request(service, args)])
        })
    }

    /// Has the caller test a condition on the arguments before anything runs.
    pub fn check_first(&mut self, condition: Expr, failure: Failure) {
        if condition.as_bool() != Some(true) {
            let (service, args) = Self::failure_service(failure);
            let failure = self.service(service);
            self.module.checks.push(Check { condition, failure, args });
        }
    }

    pub fn verify(&self, pass: &str, body: &[Stmt], phase: Phase) -> Result<()> {
        verify(body, phase, &self.module.slots())
            .map_err(|fault| error!(Internal, "after \"{pass}\": {}", fault.message))
    }
}
