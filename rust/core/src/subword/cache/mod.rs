//! The fast path of encoding, which memoizes the ids of chunks in a per-thread cache.

mod cached_encoder;
mod chunk_cache;

pub use cached_encoder::CachedEncoder;
