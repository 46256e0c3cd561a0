//! Today's code against the released commit, 86d8606.
//!
//! - `stored` opens what the release wrote, from `tests/fixtures/released`. CI runs it.
//! - `record` has the released binary write those fixtures.
//! - `mixed` runs the released binaries beside today's.
//!
//! A test that needs the released binaries is ignored, and has `released_binary` in its name.
//! `scripts/check-compat` builds the binaries and runs those tests.

// These tests stand for a program that was written against the release, so they keep its names.
#![allow(deprecated)]

#[allow(
    dead_code,
    unused_imports,
    reason = "only the key and sealing are used"
)]
#[path = "../e2e/support/mod.rs"]
mod e2e;
#[allow(dead_code, reason = "only its keys and proofs are used")]
#[path = "../e2e/simulator.rs"]
mod e2e_simulator;
mod mixed;
mod record;
mod stored;
mod support;
