//! Jobs, threads and memory.

pub mod allocator;
mod job;
mod object_pool;
mod ordered_map;
mod phased;
mod prefetch;

pub use job::{Job, Limits, POLL_INTERVAL, Progress, ProgressCallback};
pub use object_pool::ObjectPool;
pub use ordered_map::{chunk_ranges, for_each_ordered, map_ordered};
pub use phased::run_phases;
pub use prefetch::{prefetch, prefetch_address, prefetch_for_write, prefetch_slice};
