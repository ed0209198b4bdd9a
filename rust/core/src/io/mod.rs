//! Model files, output files, and binary and decimal encodings.

mod atomic_write;
mod byte_reader;
mod compression;
mod float_format;
mod model_archive;
mod safetensors_file;
mod stored_collections;

pub use atomic_write::{OutputStream, StagedOutput, write_atomically, write_bytes_atomically};
pub use byte_reader::ByteReader;
pub use compression::Compression;
pub use float_format::{FormattedFloat, format_float, parse_float};
pub use model_archive::{ArchiveHeader, FORMAT_VERSION, ModelArchive, TensorElement};
pub use safetensors_file::{FloatTensor, StoredTensor, read_safetensors, write_safetensors};
