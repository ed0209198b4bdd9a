//! The text input of every model: files and in-memory texts become batches of records, and records
//! become tokens.
//!
//! A [`Source`] runs on the calling thread and does minimal work: it cuts its input into
//! [`Chunk`]s. UTF-8 validation, JSON parsing and tokenization run on the job's threads.

mod batch;
mod char_classes;
mod chunk;
mod encode;
mod file_options;
mod file_source;
pub(crate) mod jsonl;
mod labeled_lines;
mod lines;
mod source;
mod splitter;
mod stream;
mod table;
mod tokens;

pub use batch::{Batch, Record};
pub use char_classes::CharClasses;
pub use chunk::Chunk;
pub use encode::{EncodedCorpus, encode_corpus, encode_records};
pub(crate) use file_options::FileOrigin;
pub use file_options::{ErrorPolicy, Field, FileFormat, FileOptions};
pub use file_source::FileSource;
pub use lines::{LineBlocks, MAX_RECORD_BYTES};
pub(crate) use lines::{check_line_ends, line_ranges};
pub use source::{LimitedSource, NamedSource, Source, collect_batches, process_batches};
pub use splitter::Splitter;
pub use stream::{describe_read_error, open_stream};
pub(crate) use table::{TableDialect, TableReader, TableRow, strip_quotes, unquote};
pub use tokens::Tokens;
