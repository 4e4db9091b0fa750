//! The state that every pass shares: the module being filled in, its symbols, and what is known of its arguments.

use kallitype_arith::Simplifier;
use kallitype_ir::{
    Check, Expr, Feature, Module, Phase, Request, Result, Service, ServiceId, Stmt, Symbol, Symbols, Target, Type,
    error, verify,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::failure::Failure;
use crate::funcs::Funcs;
use crate::remarks::Remarks;
use crate::switches::Switches;

pub struct Context {
    /// Complete but for its body and remarks.
    pub module: Module,
    pub symbols: Symbols,
    /// Between passes it knows only what holds of the arguments.
    pub arith: Simplifier,
    /// The strides of each argument buffer, with its constraints applied.
    pub strides: FxHashMap<Symbol, Vec<Expr>>,
    /// The strides of arguments that the algorithm uses as values. Known only if the target has a GPU.
    pub strides_used_as_values: FxHashSet<Symbol>,
    pub funcs: Funcs,
    pub remarks: Remarks,
    pub switches: Switches,
    /// As in the plan.
    pub lacks_expected_constants: bool,
}

/// A request, and the variables that hold its results.
pub struct Question {
    pub request: Request,
    pub answers: Vec<Expr>,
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
        Self {
            module,
            symbols: Symbols::default(),
            arith: Simplifier::new(target.has(Feature::StrictFloat)),
            strides: FxHashMap::default(),
            strides_used_as_values: FxHashSet::default(),
            funcs: Funcs::default(),
            remarks: Remarks::default(),
            switches: Switches::from_environment(),
            lacks_expected_constants: false,
        }
    }

    pub fn into_module(self, body: Vec<Stmt>) -> Module {
        Module { body, remarks: self.remarks.into_distinct(), ..self.module }
    }

    pub fn has_gpu(&self) -> bool {
        self.module.target.default_gpu_api().is_some()
    }

    pub fn add_service(&mut self, service: Service) -> ServiceId {
        self.module.services.push(service);
        ServiceId(self.module.services.len() as u32 - 1)
    }

    pub fn service_of(&self, request: &Request) -> &Service {
        &self.module.services[request.service.0 as usize]
    }

    /// A statement that asks for `service` and expects no results.
    pub fn request(&mut self, service: Service, args: Vec<Expr>) -> Stmt {
        Stmt::Request(Request { service: self.add_service(service), args, results: Vec::new() })
    }

    /// Asks for `service`, which gives results of these types.
    pub fn question(&mut self, service: Service, args: Vec<Expr>, types: &[Type]) -> Question {
        let results: Vec<_> = types.iter().map(|ty| (self.symbols.fresh("answer"), *ty)).collect();
        let answers = results.iter().map(|(symbol, ty)| Expr::var(*ty, symbol)).collect();
        Question { request: Request { service: self.add_service(service), args, results }, answers }
    }

    /// A statement that ends the pipeline unless the simplified `condition` holds; none if it always does.
    pub fn assertion(&mut self, condition: &Expr, failure: Failure) -> Option<Stmt> {
        if condition.as_bool() == Some(true) {
            return None;
        }
        let fail = self.request(failure.service(), failure.shown);
        Some(Stmt::when(self.arith.not(condition), vec![fail]))
    }

    /// Has the caller test a condition on the arguments before anything runs.
    pub fn check_before_running(&mut self, condition: Expr, failure: Failure) {
        if condition.as_bool() != Some(true) {
            let service = self.add_service(failure.service());
            self.module.checks.push(Check { condition, failure: service, args: failure.shown });
        }
    }

    pub fn verify(&self, pass: &str, body: &[Stmt], phase: Phase) -> Result<()> {
        verify(body, phase, &self.module.slots())
            .map_err(|fault| error!(Internal, "after \"{pass}\": {}", fault.message))
    }
}
