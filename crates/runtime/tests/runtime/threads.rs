//! The thread pool.

use std::sync::Barrier;
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering::Relaxed};

use kallitype_runtime::{parallel_for, thread_count};

fn each(begin: i64, end: i64, task: impl Fn(i64) + Sync) -> bool {
    parallel_for(begin, end, &|indices| {
        for index in indices {
            task(index);
        }
        true
    })
}

/// Passes only if two threads are in the loop at once.
fn needs_two_threads() -> bool {
    let both = Barrier::new(thread_count().min(2));
    each(0, 2, |_| _ = both.wait())
}

#[test]
fn every_index_runs_once() {
    for count in (0..70).chain([1000]) {
        let runs: Vec<_> = (0..count).map(|_| AtomicU8::new(0)).collect();
        assert!(each(-3, count - 3, |index| _ = runs[(index + 3) as usize].fetch_add(1, Relaxed)));
        assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
    }
}

#[test]
fn loops_nest_under_more_callers_than_the_board_holds() {
    let total = AtomicI64::new(0);
    let nested = || each(0, 5, |a| _ = each(0, 5, |b| _ = each(0, 4, |c| _ = total.fetch_add(a * b + c, Relaxed))));
    std::thread::scope(|scope| {
        for _ in 0..80 {
            scope.spawn(|| (0..10).all(|_| nested()));
        }
    });
    assert_eq!(total.into_inner(), 800 * (400 + 150));
}

#[test]
fn a_failure_ends_the_loop() {
    assert!(!parallel_for(0, i64::MAX, &|mut indices| indices.all(|index| index != 100)));
}

#[test]
fn sleeping_workers_wake() {
    for _ in 0..20 {
        assert!(needs_two_threads());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

#[test]
#[cfg(unix)]
fn a_child_of_fork_gets_its_own_workers() {
    assert!(needs_two_threads());
    let mut status = -1;
    // SAFETY: the child runs one loop and exits, and the parent waits for that child.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(120);
                libc::_exit(i32::from(!needs_two_threads()))
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}
