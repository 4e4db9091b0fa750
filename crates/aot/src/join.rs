//! Joins ELF objects into one, as `ld -r` would, so that its pieces can be compiled at once and cached apart.
//!
//! Every section stays a section of its own, so no offset changes. Only the symbols are numbered anew.

use std::collections::HashMap;
use std::error::Error;

use kallitype_ir::{Arch, Os, Result, Target, error};
use object::read::elf::ElfFile64;
use object::write::{self, Relocation, SectionId, SymbolId, SymbolSection};
use object::{
    BinaryFormat, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind, SymbolFlags,
    SymbolIndex, SymbolKind, SymbolScope, elf,
};

type Outcome<T> = Result<T, Box<dyn Error>>;

pub fn can_join(target: &Target) -> bool {
    matches!(target.os, Os::Linux | Os::Android) && matches!(target.arch, Arch::X86 | Arch::Arm) && target.bits == 64
}

/// A hidden symbol was only for the other objects to see, and becomes local.
pub fn join(objects: &[Vec<u8>]) -> Result<Vec<u8>> {
    try_join(objects).map_err(|cause| error!(Internal, "the pieces of the object could not be joined: {cause}"))
}

fn try_join(objects: &[Vec<u8>]) -> Outcome<Vec<u8>> {
    let files: Vec<ElfFile64> = objects.iter().map(|bytes| ElfFile64::parse(&bytes[..])).collect::<Result<_, _>>()?;
    let first = files.first().ok_or("there are none")?;
    let mut joined = write::Object::new(BinaryFormat::Elf, first.architecture(), first.endianness());
    joined.flags = first.flags();
    let mut shared = HashMap::new();
    let mut inputs = Vec::new();
    for file in &files {
        let mut input = Input { file, sections: HashMap::new(), symbols: HashMap::new() };
        input.copy_sections(&mut joined)?;
        input.copy_definitions(&mut joined, &mut shared)?;
        inputs.push(input);
    }
    for input in &mut inputs {
        input.resolve_references(&mut joined, &mut shared)?;
        input.copy_relocations(&mut joined)?;
    }
    Ok(joined.write()?)
}

/// One of the objects, and what its parts have become.
struct Input<'a> {
    file: &'a ElfFile64<'a>,
    sections: HashMap<SectionIndex, SectionId>,
    symbols: HashMap<SymbolIndex, SymbolId>,
}

impl<'a> Input<'a> {
    fn copy_sections(&mut self, joined: &mut write::Object) -> Outcome<()> {
        for section in self.file.sections().filter(|section| section.kind() != SectionKind::Metadata) {
            let id = joined.add_section(Vec::new(), section.name_bytes()?.to_vec(), section.kind());
            let copy = joined.section_mut(id);
            copy.flags = section.flags();
            if copy.is_bss() {
                copy.append_bss(section.size(), section.align());
            } else {
                copy.set_data(section.data()?.to_vec(), section.align().max(1));
            }
            self.sections.insert(section.index(), id);
        }
        Ok(())
    }

    /// `shared` gains those that other objects can name.
    fn copy_definitions(
        &mut self,
        joined: &mut write::Object,
        shared: &mut HashMap<&'a [u8], SymbolId>,
    ) -> Outcome<()> {
        for symbol in self.file.symbols() {
            let Some(section) = symbol.section_index().map(|index| self.sections[&index]) else { continue };
            let id = if symbol.kind() == SymbolKind::Section {
                joined.section_symbol(section)
            } else {
                joined.add_symbol(copy_of(&symbol, SymbolSection::Section(section))?)
            };
            if symbol.is_global() {
                shared.insert(symbol.name_bytes()?, id);
            }
            self.symbols.insert(symbol.index(), id);
        }
        Ok(())
    }

    fn resolve_references(
        &mut self,
        joined: &mut write::Object,
        shared: &mut HashMap<&'a [u8], SymbolId>,
    ) -> Outcome<()> {
        for symbol in self.file.symbols().filter(ObjectSymbol::is_undefined) {
            let undefined = copy_of(&symbol, SymbolSection::Undefined)?;
            let id = shared.entry(symbol.name_bytes()?).or_insert_with(|| joined.add_symbol(undefined));
            self.symbols.insert(symbol.index(), *id);
        }
        Ok(())
    }

    fn copy_relocations(&self, joined: &mut write::Object) -> Outcome<()> {
        for section in self.file.sections() {
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else {
                    return Err("one has no symbol".into());
                };
                let copy = Relocation {
                    offset,
                    symbol: self.symbols[&index],
                    addend: relocation.addend(),
                    flags: relocation.flags(),
                };
                joined.add_relocation(self.sections[&section.index()], copy)?;
            }
        }
        Ok(())
    }
}

fn copy_of<'a>(symbol: &impl ObjectSymbol<'a>, section: SymbolSection) -> Outcome<write::Symbol> {
    let SymbolFlags::Elf { st_info, st_other } = symbol.flags() else { return Err("a symbol is not ELF's".into()) };
    let is_local = section != SymbolSection::Undefined && symbol.scope() != SymbolScope::Dynamic;
    let local_flags = SymbolFlags::Elf { st_info: elf::STB_LOCAL << 4 | st_info & 0xf, st_other: 0 };
    Ok(write::Symbol {
        name: symbol.name_bytes()?.to_vec(),
        value: symbol.address(),
        size: symbol.size(),
        // The flags hold the real kind.
        kind: SymbolKind::Label,
        scope: if is_local { SymbolScope::Compilation } else { SymbolScope::Dynamic },
        weak: symbol.is_weak(),
        section,
        flags: if is_local { local_flags } else { SymbolFlags::Elf { st_info, st_other } },
    })
}
