//! Scratch memory. Its caches belong to the process, so one test looks at them.

use kallitype_runtime::{ErrorKind, Scratch, cached_bytes, release_cached_memory};

#[test]
fn scratch_is_reused_bounded_and_releasable() {
    let run = || {
        let mut scratch = Scratch::default();
        let starts = [0, 1000, 100_000, 50 << 20].map(|bytes| scratch.allocate(bytes).unwrap());
        scratch.free(starts[1]);
        starts
    };
    let first = run();
    assert!(first.iter().all(|start| start.addr() % 64 == 0));
    assert_eq!(run(), first);
    assert!(cached_bytes() > 50 << 20);

    release_cached_memory();
    let mut scratch = Scratch::default();
    for _ in 0..100 {
        scratch.allocate(1 << 20).unwrap();
    }
    drop(scratch);
    assert!((1..=16 << 20).contains(&cached_bytes()));

    for bytes in [1 << 60, u64::MAX] {
        assert_eq!(Scratch::default().allocate(bytes).unwrap_err().kind, ErrorKind::OutOfMemory);
    }
    assert_eq!(cached_bytes(), 0);
}
