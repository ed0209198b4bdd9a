//! Import of `CRFsuite` model files.
//!
//! All numbers are little-endian. The file starts with a [`FileHeader`], which locates three
//! chunks. The `FEAT` chunk is an array of [`WeightRecord`]s. The labels and the feature keys are
//! in a `CQDB` chunk each, which has an array of offsets to records of an id, a length, and a
//! NUL-terminated string.

use std::path::Path;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::builder::CrfBuilder;
use super::model::{Crf, CrfMetadata};
use crate::collections::{Array, Vocabulary};
use crate::io::ByteReader;
use crate::preprocessor::Preprocessor;
use crate::tag::{Chain, ColumnLayout, MAX_LABELS, TaggerBase};
use crate::{Error, Result};

/// The values of [`WeightRecord::kind`] for the weight of a feature and of a transition.
const STATE_WEIGHT: u32 = 0;
const EDGE_WEIGHT: u32 = 1;

/// The first ten of the header's twelve fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FileHeader {
    magic: [u8; 4],
    file_size: u32,
    model_type: [u8; 4],
    version: u32,
    weight_count: u32,
    label_count: u32,
    feature_count: u32,
    weights_offset: u32,
    labels_offset: u32,
    features_offset: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StringChunkHeader {
    magic: [u8; 4],
    chunk_size: u32,
    flags: u32,
    byte_order: u32,
    string_count: u32,
    /// The offset of the array of record offsets. All offsets are relative to the chunk.
    index_offset: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WeightChunkHeader {
    magic: [u8; 4],
    chunk_size: u32,
    weight_count: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct WeightRecord {
    kind: u32,
    /// The feature, or the source label of a transition.
    source: u32,
    label: u32,
    weight: f64,
}

/// Reads the strings with ids below `count` from the `CQDB` chunk at `chunk_offset`.
fn read_strings(bytes: &Array<u8>, chunk_offset: u32, count: u32) -> Option<Vec<&[u8]>> {
    let seek = |offset: u32| ByteReader::new(bytes, chunk_offset as usize + offset as usize);
    let header: StringChunkHeader = seek(0).read()?;
    if &header.magic != b"CQDB" || header.string_count < count {
        return None;
    }
    let mut index = seek(header.index_offset);
    let read_string = |expected_id| {
        let mut record = seek(index.read()?);
        let [id, length]: [u32; 2] = record.read()?;
        record.read_slice(length as usize).filter(|_| id == expected_id)?.strip_suffix(b"\0")
    };
    (0..count).map(read_string).collect()
}

/// Returns `None` if `bytes` is not a valid model.
fn parse_model(bytes: &Array<u8>) -> Option<Crf> {
    let header: FileHeader = ByteReader::new(bytes, 0).read()?;
    let label_count = header.label_count as usize;
    if &header.magic != b"lCRF"
        || &header.model_type != b"FOMC"
        || header.file_size as usize > bytes.len()
        || !(1..=MAX_LABELS).contains(&label_count)
    {
        return None;
    }
    let labels = read_strings(bytes, header.labels_offset, header.label_count)?;
    let keys = read_strings(bytes, header.features_offset, header.feature_count)?;
    let mut reader = ByteReader::new(bytes, header.weights_offset as usize);
    let chunk = reader.read::<WeightChunkHeader>().filter(|chunk| &chunk.magic == b"FEAT")?;
    let mut transitions = vec![0.0; label_count * label_count];
    let mut feature_records = Vec::new();
    for _ in 0..chunk.weight_count {
        let record: WeightRecord = reader.read()?;
        let weight = record.weight as f32;
        if record.label >= header.label_count || !weight.is_finite() {
            return None;
        }
        match record.kind {
            STATE_WEIGHT => feature_records.push(record),
            EDGE_WEIGHT => {
                let index = record.source as usize * label_count + record.label as usize;
                *transitions.get_mut(index)? = weight;
            }
            _ => return None,
        }
    }
    feature_records.sort_by_key(|record| (record.source, record.label));
    feature_records.dedup_by_key(|record| (record.source, record.label));
    let mut builder = CrfBuilder::new(TaggerBase {
        labels: labels.iter().map(|label| String::from_utf8_lossy(label).into_owned()).collect(),
        layout: ColumnLayout::default(),
        preprocessor: Preprocessor::default(),
        chain: Arc::new(Chain::from_transitions(label_count, transitions)),
    });
    for records in feature_records.chunk_by(|left, right| left.source == right.source) {
        let (labels, weights): (Vec<_>, Vec<_>) =
            records.iter().map(|record| (record.label, record.weight as f32)).unzip();
        builder.push_feature(keys.get(records[0].source as usize)?, &labels, &weights);
    }
    Some(builder.build(CrfMetadata::default(), None, Vocabulary::new(&[])))
}

impl Crf {
    pub fn read_crfsuite(path: &Path) -> Result<Self> {
        let bytes = Array::from(std::fs::read(path).map_err(Error::io(path))?);
        parse_model(&bytes).ok_or_else(|| {
            let problem = format!(
                "the CRFsuite model is truncated or damaged, or does not have 1 to {MAX_LABELS} \
                 labels"
            );
            Error::in_file(path, problem)
        })
    }
}
