//! Declarations of types, variables and functions.

use std::fmt::Write;

use super::initialisers::Item;
use super::specifiers::{Declarator, Qualities};
use super::types::{Layout, Signature, Type};
use super::{Body, Name, Operand, Parsed, Parser, Value};
use crate::emit::{global, list};

/// What LLVM is told about who sees a definition.
struct Linkage {
    keyword: &'static str,
    /// What follows the signature.
    comdat: &'static str,
}

impl Signature {
    pub(super) fn convention(&self) -> &'static str {
        if self.is_stdcall { "x86_stdcallcc " } else { "" }
    }

    /// The types of the parameters.
    pub(super) fn list(&self) -> String {
        list(self.parameters.iter().map(Type::to_string).chain(self.is_variadic.then(|| "...".into())))
    }
}

impl<'a> Parser<'a> {
    /// How a value is widened by the side that hands it over. The side that takes it never counts on that.
    pub(super) fn extension(&self, ty: &Type) -> &'static str {
        ty.integer().map_or("", |integer| self.machine.extension(integer.bits, integer.signed))
    }

    pub(super) fn declaration(&mut self) -> Parsed<()> {
        let (base, shared) = self.specifiers()?;
        while !self.eat(";") {
            let mut qualities = shared.clone();
            let Declarator { name, ty, parameters } = self.declarator(base.clone(), &mut qualities)?;
            match &ty {
                _ if qualities.is_typedef => self.bind(name, Name::Type(ty)),
                Type::Function(signature) => {
                    let symbol = self.declare_global(name, &ty, &qualities);
                    if self.peek() == "{" {
                        return self.function(&symbol, signature, &parameters, &qualities);
                    }
                    let convention = signature.convention();
                    let result = &signature.result;
                    let parameters = signature.list();
                    let declaration = format!("declare {convention}{result} {symbol}({parameters})\n");
                    self.globals.entry(symbol).or_insert(declaration);
                }
                _ if qualities.is_static || qualities.is_extern || self.scopes.len() == 1 => {
                    self.global_variable(name, ty, &qualities)?
                }
                _ => self.local_variable(name, ty, &qualities)?,
            }
            if self.peek() != ";" {
                self.expect(",")?;
            }
        }
        Ok(())
    }

    /// Gives its name in LLVM.
    fn declare_global(&mut self, name: &'a str, ty: &Type, qualities: &Qualities) -> String {
        let symbol = match (self.scopes[0].get(name), &qualities.symbol) {
            _ if qualities.is_static && self.scopes.len() > 1 => global(&format!("{name}.{}", self.position)),
            (Some(Name::Value(earlier)), None) => earlier.operand.to_string(),
            (_, symbol) => global(symbol.as_deref().unwrap_or(name)),
        };
        self.bind(name, Name::Value(Value::place(ty.clone(), Operand::Constant(symbol.clone()))));
        symbol
    }

    fn linkage(&mut self, symbol: &str, qualities: &Qualities) -> Linkage {
        if qualities.is_kept {
            self.kept.push(symbol.to_owned());
        }
        if qualities.is_weak && self.machine.macros.contains(&"_WIN32") {
            // Microsoft's linker merges copies only if each is in a section of its own.
            let name = symbol.replacen('@', "$", 1);
            self.globals.insert(name.clone(), format!("{name} = comdat any\n"));
            return Linkage { keyword: "weak ", comdat: " comdat" };
        }
        let keyword = if qualities.is_static {
            "internal "
        } else if qualities.is_weak {
            "weak "
        } else {
            ""
        };
        Linkage { keyword, comdat: "" }
    }

    fn global_variable(&mut self, name: &'a str, mut ty: Type, qualities: &Qualities) -> Parsed<()> {
        let symbol = self.declare_global(name, &ty, qualities);
        if qualities.is_extern && self.peek() != "=" {
            self.globals.entry(symbol.clone()).or_insert(format!("{symbol} = external global i8\n"));
            return Ok(());
        }
        let items = if self.eat("=") { self.initialiser(&mut ty)? } else { Vec::new() };
        self.bind(name, Name::Value(Value::place(ty.clone(), Operand::Constant(symbol.clone()))));
        let Layout { size, alignment } = self.layout(&ty);
        let Linkage { keyword: linkage, comdat } = self.linkage(&symbol, qualities);
        let contents = self.constant_data(&items, size)?;
        let alignment = alignment.max(qualities.alignment);
        let kind = if qualities.is_const { "constant" } else { "global" };
        let comdat = comdat.replace(' ', ", ");
        self.globals
            .insert(symbol.clone(), format!("{symbol} = {linkage}{kind} {contents}{comdat}, align {alignment}\n"));
        Ok(())
    }

    fn allocate(&mut self, name: &'a str, ty: Type, least_alignment: u64) -> Value {
        let Layout { size, alignment } = self.layout(&ty);
        let address = Operand::Register(self.fresh());
        let held =
            if matches!(ty, Type::Array(..) | Type::Record(_)) { format!("[{size} x i8]") } else { ty.to_string() };
        let _ = writeln!(self.body.allocas, "  {address} = alloca {held}, align {}", alignment.max(least_alignment));
        let place = Value::place(ty, address);
        self.bind(name, Name::Value(place.clone()));
        place
    }

    fn local_variable(&mut self, name: &'a str, mut ty: Type, qualities: &Qualities) -> Parsed<()> {
        // The initialiser may mention the variable, unless it gives its length.
        let sized = (!matches!(ty, Type::Array(_, 0))).then(|| self.allocate(name, ty.clone(), qualities.alignment));
        if !self.eat("=") {
            return Ok(());
        }
        let items = self.initialiser(&mut ty)?;
        let size = self.layout(&ty).size;
        let place = sized.unwrap_or_else(|| self.allocate(name, ty, qualities.alignment));
        if items.iter().map(|item| self.layout(&item.value.ty).size).sum::<u64>() < size {
            self.declare_intrinsic("void @llvm.memset.p0.i32(ptr, i8, i32, i1)");
            self.effect(format_args!("call void @llvm.memset.p0.i32({place}, i8 0, i32 {size}, i1 false)"));
        }
        for Item { offset, value } in items {
            let part = self.part(&place, value.ty.clone(), offset.into());
            self.store(&part, value)?;
        }
        Ok(())
    }

    pub(super) fn declare_intrinsic(&mut self, signature: &str) {
        self.globals.insert(signature.into(), format!("declare {signature}\n"));
    }

    fn function(
        &mut self,
        symbol: &str,
        signature: &Signature,
        names: &[&'a str],
        qualities: &Qualities,
    ) -> Parsed<()> {
        self.body = Body { result: signature.result.clone(), ..Body::default() };
        self.scopes.push(Default::default());
        let mut parameters = Vec::new();
        for (name, ty) in names.iter().zip(&signature.parameters) {
            let value = Value::new(ty.clone(), Operand::Register(self.fresh()));
            let place = self.allocate(name, ty.clone(), 0);
            parameters.push(value.to_string());
            self.store(&place, value)?;
        }
        self.statement()?;
        self.scopes.pop();
        let Body { allocas, code, result, .. } = std::mem::take(&mut self.body);
        let end = if result == Type::Void { "ret void".into() } else { format!("ret {result} zeroinitializer") };
        let Linkage { keyword: linkage, comdat } = self.linkage(symbol, qualities);
        let extension = self.extension(&result);
        let convention = signature.convention();
        let parameters = list(parameters);
        let head = format!("define {linkage}{convention}{extension}{result} {symbol}({parameters}) #0{comdat}");
        self.globals.insert(symbol.into(), format!("{head} {{\nb0:\n{allocas}{code}  {end}\n}}\n"));
        Ok(())
    }
}
