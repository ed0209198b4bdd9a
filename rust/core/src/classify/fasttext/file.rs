//! fastText's file format, which is also the in-memory form of a model.
//!
//! All values are little-endian and unaligned. In order, a file has:
//! 1. a magic number, a version, twelve `i32` hyperparameters and one `f64`;
//! 2. the sizes of the dictionary, then its entries: the text, a NUL, an `i64` count, a type byte;
//! 3. if the buckets are pruned, a (bucket, row) pair for each bucket that has a row;
//! 4. the input and the output matrix, each after a byte that says whether it is quantized.
//!
//! Models trained here have pruned buckets with an unquantized matrix. fastText rejects that
//! combination, so exporting expands the matrix to one row per bucket.

use super::hashing::NgramHasher;
use super::matrix::{WeightMatrix, read_flag, read_size32, read_size64};
use super::options::Loss;
use crate::collections::Array;
use crate::features::SizeRange;
use crate::io::ByteReader;

/// The row of a word or a bucket that has none.
pub const NO_ROW: u32 = u32::MAX;

const MAGIC: i32 = 793_712_314;
const VERSION: i32 = 12;
const MODEL_CBOW: i32 = 1;
const MODEL_SKIPGRAM: i32 = 2;
const MODEL_SUPERVISED: i32 = 3;
/// Limits the allocation of `FastTextFile::bucket_rows`.
const MAX_PRUNED_BUCKETS: u32 = 1 << 28;

#[derive(Clone, Copy)]
pub struct DictionaryEntry<'a> {
    pub text: &'a [u8],
    pub count: u64,
}

impl<'a> DictionaryEntry<'a> {
    fn read(reader: &mut ByteReader<'a>) -> Option<Self> {
        let text = reader.read_until(0)?;
        let count = read_size64(reader)? as u64;
        let _entry_type: u8 = reader.read()?;
        Some(Self { text, count })
    }
}

/// The hyperparameters and the dictionary.
pub struct FileHeader<'a> {
    pub dim: usize,
    pub loss: Loss,
    pub hasher: NgramHasher,
    pub words: Vec<DictionaryEntry<'a>>,
    pub labels: Vec<DictionaryEntry<'a>>,
}

pub struct FastTextFile<'a> {
    pub header: FileHeader<'a>,
    /// If the buckets are pruned, the input row of each, or [`NO_ROW`].
    pub bucket_rows: Option<Vec<u32>>,
    /// The rows of the words, then those of the buckets.
    pub input: WeightMatrix,
    pub output: WeightMatrix,
}

impl<'a> FastTextFile<'a> {
    /// The error describes what is wrong with `bytes`.
    pub fn parse(bytes: &'a Array<u8>) -> Result<Self, &'static str> {
        let mut reader = ByteReader::new(bytes, 0);
        let fields: [i32; 14] = std::array::from_fn(|_| reader.read().unwrap_or(-1));
        let [magic, version, dim, _, _, _, _, ngrams, loss, model, buckets, minn, maxn, _] = fields;
        if magic != MAGIC || version > VERSION {
            return Err("this is not a fastText model of version 12 or earlier");
        }
        if matches!(model, MODEL_CBOW | MODEL_SKIPGRAM) {
            return Err(
                "this fastText model holds word vectors, not a classifier; load its .vec file",
            );
        }
        let hasher = NgramHasher {
            max_ngram_size: ngrams.max(1) as usize,
            // Classifiers of version 11 never used their subwords.
            subword_sizes: SizeRange {
                min: minn.max(0) as usize,
                max: if version == 11 { 0 } else { maxn.max(0) as usize },
            },
            bucket_count: buckets.max(0) as u32,
        };
        [Loss::HierarchicalSoftmax, Loss::NegativeSampling, Loss::Softmax, Loss::OneVsAll]
            .into_iter()
            .find(|&candidate| candidate as i32 == loss)
            .filter(|_| model == MODEL_SUPERVISED && (1..=1 << 16).contains(&dim))
            .and_then(|loss| Self::parse_body(&mut reader, dim as usize, loss, hasher))
            .ok_or("the fastText model is truncated or damaged")
    }

    fn parse_body(
        reader: &mut ByteReader<'a>,
        dim: usize,
        loss: Loss,
        hasher: NgramHasher,
    ) -> Option<Self> {
        let _sampling_threshold: f64 = reader.read()?;
        let _entry_count = read_size32(reader)?;
        let word_count = read_size32(reader)?;
        let label_count = read_size32(reader)?;
        let _token_count = read_size64(reader)?;
        // Negative if the buckets are not pruned.
        let kept_bucket_count = usize::try_from(reader.read::<i64>()?).ok();
        let mut read_entries =
            |count| (0..count).map(|_| DictionaryEntry::read(reader)).collect::<Option<Vec<_>>>();
        let words = read_entries(word_count)?;
        let labels = read_entries(label_count)?;
        let mut bucket_rows = None;
        if let Some(count) = kept_bucket_count {
            if hasher.bucket_count > MAX_PRUNED_BUCKETS {
                return None;
            }
            let rows = bucket_rows.insert(vec![NO_ROW; hasher.bucket_count as usize]);
            for _ in 0..count {
                let bucket = read_size32(reader)?;
                let row = read_size32(reader).filter(|&row| row < count)?;
                *rows.get_mut(bucket)? = (word_count + row) as u32;
            }
        }
        let is_input_quantized = read_flag(reader)?;
        let input = WeightMatrix::read(reader, is_input_quantized, dim)?;
        let is_output_quantized = read_flag(reader)? && is_input_quantized;
        let output = WeightMatrix::read(reader, is_output_quantized, dim)?;
        let min_input_rows = word_count + kept_bucket_count.unwrap_or(hasher.bucket_count as usize);
        let is_consistent =
            input.row_count >= min_input_rows && output.row_count == label_count && label_count > 0;
        let header = FileHeader { dim, loss, hasher, words, labels };
        is_consistent.then_some(Self { header, bucket_rows, input, output })
    }
}

impl FileHeader<'_> {
    /// Returns the bytes of a file up to the floats of its input matrix. If the buckets are pruned,
    /// `kept_buckets` lists those that have a row, in row order.
    pub fn encode(&self, kept_buckets: Option<&[u32]>) -> Vec<u8> {
        let Self { dim, loss, hasher, ref words, ref labels } = *self;
        // The constants are fastText's defaults for hyperparameters that prediction ignores.
        let fields = [
            MAGIC,
            VERSION,
            dim as i32,
            5, // ws
            5, // epoch
            1, // minCount
            5, // neg
            hasher.max_ngram_size as i32,
            loss as i32,
            MODEL_SUPERVISED,
            hasher.bucket_count as i32,
            hasher.subword_sizes.min as i32,
            hasher.subword_sizes.max as i32,
            100, // lrUpdateRate
        ];
        let mut bytes: Vec<u8> = fields.into_iter().flat_map(i32::to_le_bytes).collect();
        bytes.extend(1e-4f64.to_le_bytes()); // t
        for size in [words.len() + labels.len(), words.len(), labels.len()] {
            bytes.extend((size as i32).to_le_bytes());
        }
        let token_count =
            words.iter().chain(labels).fold(0u64, |sum, entry| sum.saturating_add(entry.count));
        bytes.extend(token_count.to_le_bytes());
        bytes.extend(kept_buckets.map_or(-1, |buckets| buckets.len() as i64).to_le_bytes());
        for (entry_type, entries) in (0u8..).zip([words, labels]) {
            for entry in entries {
                bytes.extend_from_slice(entry.text);
                bytes.push(0);
                bytes.extend(entry.count.to_le_bytes());
                bytes.push(entry_type);
            }
        }
        for (row, bucket) in (0u32..).zip(kept_buckets.unwrap_or_default()) {
            bytes.extend([bucket.to_le_bytes(), row.to_le_bytes()].as_flattened());
        }
        let bucket_row_count = kept_buckets.map_or(hasher.bucket_count as usize, <[u32]>::len);
        bytes.extend(WeightMatrix::encode_header(words.len() + bucket_row_count, dim));
        bytes
    }
}
