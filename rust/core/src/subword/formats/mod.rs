//! Readers and writers of other tools' tokenizer files.

mod huggingface;
mod huggingface_schema;
mod huggingface_v2;
mod sentencepiece;
mod tiktoken;
mod vocabulary;
