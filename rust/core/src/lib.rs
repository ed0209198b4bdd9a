//! The kernels of fastnlp, with no dependency on Python.
//!
//! The modules are listed from the lowest layer to the highest. A module imports only from the
//! layers before it; `tests/contracts/test_layers.py` enforces the order.

pub mod error;
pub mod message;

pub mod runtime;

pub mod collections;

pub mod math;

pub mod io;

pub mod text;

// Tokenizers and features, which any model can store and apply.
pub mod features;
pub mod preprocessor;
pub mod subword;

// Model families.
pub mod align;
pub mod brown;
pub mod classify;
pub mod neural;
pub mod ngram;
pub mod tag;
pub mod topics;
pub mod translate;
pub mod vectors;

pub mod pipeline;

pub use error::{Error, Result};
pub use message::{Message, Parameter};
pub use runtime::Job;

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("model files are mapped as they are, which needs a 64-bit little-endian machine");

/// Returns the configuration of every property test: few cases, with a fixed seed.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}
