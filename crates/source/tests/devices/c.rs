//! Compiles a body as C and runs it under a minimal context. `CC` and `CFLAGS` try other compilers and options.

use std::fs;
use std::process::Command;

use kallitype_ir::{BufferArgument, Location, Module, Stmt, Symbol, Target, Value};

use crate::harness::{from_bytes, to_bytes};

const CONTEXT: &str = "#include <stdint.h>
#include <stdio.h>
typedef struct kallitype_context kallitype_context;
typedef int32_t (*task)(kallitype_context *, int64_t, const void *);
struct kallitype_context { int32_t (*parallel_for)(kallitype_context *, task, int64_t, int64_t, const void *); };
static int32_t in_order(kallitype_context *context, task run, int64_t begin, int64_t end, const void *closure) {
  while (begin < end) run(context, begin++, closure);
  return 0;
}
";

/// The buffers after the run. Each must fill a multiple of eight bytes.
pub fn run(buffers: &[(Symbol, Vec<Value>)], body: Vec<Stmt>) -> Vec<Vec<Value>> {
    let argument = |(symbol, values): &(Symbol, Vec<Value>)| BufferArgument {
        symbol: symbol.clone(),
        ty: values[0].ty(),
        is_output: true,
        dims: Vec::new(),
        constraints: Vec::new(),
        alignment: 0,
        required: None,
        location: Location::caller(),
    };
    let module = Module {
        remarks: Vec::new(),
        target: Target::host(),
        scalars: Vec::new(),
        buffers: buffers.iter().map(argument).collect(),
        queries: Vec::new(),
        checks: Vec::new(),
        body,
        kernels: Vec::new(),
        services: Vec::new(),
    };
    let mut memory = Vec::new();
    let mut slots = String::new();
    let mut places = Vec::new();
    for (_, values) in buffers {
        let start = memory.len();
        memory.extend(to_bytes(values));
        slots += &format!("(uintptr_t)memory + {start}, ");
        places.push((values[0].ty(), start..memory.len()));
    }
    let main = format!(
        "int main(void) {{
  static char memory[{}] __attribute__((aligned(8)));
  kallitype_context context = {{in_order}};
  uint64_t slots[] = {{{slots}}};
  return !fread(memory, sizeof memory, 1, stdin) || subject(&context, slots) || !fwrite(memory, sizeof memory, 1, stdout);
}}\n",
        memory.len()
    );
    let folder = env!("CARGO_TARGET_TMPDIR");
    fs::write(
        format!("{folder}/subject.c"),
        [CONTEXT, &kallitype_source::c(&[("subject".into(), &module)]).unwrap(), &main].concat(),
    )
    .unwrap();
    fs::write(format!("{folder}/memory"), memory).unwrap();
    let script = "${CC:-cc} -Wall -Wextra -Werror ${CFLAGS--fsanitize=undefined,float-cast-overflow \
                  -fno-sanitize-recover=all} subject.c -o subject -lm && ./subject < memory";
    let output = Command::new("sh").args(["-c", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    places.into_iter().map(|(ty, range)| from_bytes(ty, &output.stdout[range])).collect()
}
