//! What `KALLITYPE_DUMP` asks to see of each compilation: any of `stmt,llvm,asm,kernels,time`, on standard error.

use std::time::Instant;

use kallitype_ir::Result;

fn is_wanted(topic: &str) -> bool {
    let is_topic = |word: &str| word == topic || (word, topic) == ("ptx", "kernels");
    std::env::var("KALLITYPE_DUMP").is_ok_and(|list| list.split(',').any(is_topic))
}

/// Whether the user asked to see the lowered pipeline or its host code.
pub(crate) fn shows_code() -> bool {
    ["stmt", "llvm", "asm"].into_iter().any(is_wanted)
}

pub(crate) fn show(topic: &str, text: impl FnOnce() -> Result<String>) -> Result<()> {
    if is_wanted(topic) {
        eprintln!("{}", text()?);
    }
    Ok(())
}

pub(crate) fn timed<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    if is_wanted("time") {
        eprintln!("{step}: {:.2?}", start.elapsed());
    }
    result
}
