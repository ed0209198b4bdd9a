//! The ARPA back-off format. A file has a `\data\` header with the size of each order, one
//! `\N-grams:` section for each order with lines of `log10 p TAB words [TAB log10 backoff]`, and
//! `\end\`.

mod read;
mod sections;
mod write;

pub use read::read_arpa;
