//! The model file: a safetensors file with one metadata entry, `fastnlp`, and a checksum.
//!
//! The header is padded to a multiple of 64 bytes, and tensors are sorted by the alignment of their
//! length. So every tensor is aligned without gaps, and is used directly from the memory mapping.
//! The last tensor, `checksum`, is the XXH3 hash of all preceding bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use bytemuck::Pod;
use safetensors::Dtype;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::safetensors_file::{LENGTH_PREFIX_BYTES, parse_mapped_file, parse_safetensors};
use super::write_atomically;
use crate::collections::Array;
use crate::runtime::chunk_ranges;
use crate::{Error, Job, Result};

pub const FORMAT_VERSION: u32 = 1;
const METADATA_KEY: &str = "fastnlp";
const CHECKSUM_TENSOR: &str = "checksum";
const CHECKSUM_BYTES: usize = 8;
const MAX_ALIGNMENT: usize = 64;
/// The size of each read and write, which is that of a huge page.
const CHUNK_BYTES: usize = 2 << 20;

/// A type that a tensor can hold.
pub trait TensorElement: Pod {
    const DTYPE: Dtype;
}

impl TensorElement for u8 {
    const DTYPE: Dtype = Dtype::U8;
}

impl TensorElement for u32 {
    const DTYPE: Dtype = Dtype::U32;
}

impl TensorElement for f32 {
    const DTYPE: Dtype = Dtype::F32;
}

impl TensorElement for u64 {
    const DTYPE: Dtype = Dtype::U64;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ArchiveHeader {
    pub kind: String,
    pub format_version: u32,
    pub options: Value,
}

#[derive(Clone)]
struct FlatTensor {
    dtype: Dtype,
    bytes: Array<u8>,
}

/// The stored form of a model: a header and named one-dimensional tensors.
#[derive(Clone)]
pub struct ModelArchive {
    pub header: ArchiveHeader,
    tensors: BTreeMap<String, FlatTensor>,
    /// The contents of the file, if the archive was parsed from one.
    file_bytes: Option<Array<u8>>,
}

impl ModelArchive {
    pub fn new(kind: &str, options: impl Serialize) -> Self {
        let options = serde_json::to_value(options).expect("options are plain data");
        let header = ArchiveHeader { kind: kind.into(), format_version: FORMAT_VERSION, options };
        Self { header, tensors: BTreeMap::new(), file_bytes: None }
    }

    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.header.options).map_err(Error::corrupt_model)
    }

    /// Adds a tensor that shares the memory of `values`.
    pub fn put<T: TensorElement>(&mut self, name: &str, values: &Array<T>) {
        self.tensors.insert(name.into(), FlatTensor { dtype: T::DTYPE, bytes: values.bytes() });
    }

    /// Returns the tensor `name` without copying it.
    pub fn get<T: TensorElement>(&self, name: &str) -> Result<Array<T>> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.dtype == T::DTYPE);
        tensor.and_then(|tensor| tensor.bytes.view(0..tensor.bytes.len())).ok_or_else(|| {
            Error::corrupt_model(format!(
                "tensor {name} is missing, misaligned or not {}",
                T::DTYPE
            ))
        })
    }

    /// Nests the model `part` in this one, whose options must be a JSON object.
    pub fn put_part(&mut self, name: &str, part: &Self) {
        self.header.options["parts"][name] = json!(part.header);
        for (tensor_name, tensor) in &part.tensors {
            self.tensors.insert(format!("{name}/{tensor_name}"), tensor.clone());
        }
    }

    /// Returns the model that [`Self::put_part`] nested under `name`.
    pub fn part(&self, name: &str) -> Result<Self> {
        let header = ArchiveHeader::deserialize(&self.header.options["parts"][name])
            .map_err(Error::corrupt_model)?;
        let prefix = format!("{name}/");
        let tensors = self.tensors.iter().filter_map(|(tensor_name, tensor)| {
            Some((tensor_name.strip_prefix(&prefix)?.to_owned(), tensor.clone()))
        });
        Ok(Self { header, tensors: tensors.collect(), file_bytes: None })
    }

    /// Returns the length prefix and the padded safetensors header for `tensors`, in that order.
    fn serialize_header(&self, tensors: &[(&String, &FlatTensor)]) -> Vec<u8> {
        let mut header =
            json!({ "__metadata__": { METADATA_KEY: json!(self.header).to_string() } });
        let entries =
            tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.dtype, tensor.bytes.len()));
        let checksum_entry = (CHECKSUM_TENSOR, Dtype::U8, CHECKSUM_BYTES);
        let mut start = 0;
        for (name, dtype, byte_count) in entries.chain([checksum_entry]) {
            let shape = [byte_count * 8 / dtype.bitsize()];
            let end = start + byte_count;
            header[name] = json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] });
            start = end;
        }
        let mut header = header.to_string().into_bytes();
        let data_start = (LENGTH_PREFIX_BYTES + header.len()).next_multiple_of(MAX_ALIGNMENT);
        header.resize(data_start - LENGTH_PREFIX_BYTES, b' ');
        [&(header.len() as u64).to_le_bytes()[..], &header].concat()
    }

    /// Passes the bytes of the model file to `sink`, in chunks. The last chunk is the checksum.
    pub fn serialize(&self, job: &Job, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let checksum = self.serialize_body(job, &mut sink)?;
        sink(&checksum.to_le_bytes())
    }

    /// Passes everything before the checksum to `sink`, and returns the checksum.
    fn serialize_body(&self, job: &Job, sink: ByteSink) -> Result<u64> {
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, tensor)| {
            Reverse(tensor.bytes.len().trailing_zeros().min(MAX_ALIGNMENT.ilog2()))
        });
        let header = self.serialize_header(&tensors);
        let data_bytes: usize = tensors.iter().map(|(_, tensor)| tensor.bytes.len()).sum();
        job.start_stage("saving", data_bytes + CHECKSUM_BYTES, "B");

        let mut hasher = Xxh3::new();
        let mut hash_and_write = |bytes: &[u8]| {
            hasher.update(bytes);
            sink(bytes)
        };
        hash_and_write(&header)?;
        let mut file_offset = header.len();
        for (_, FlatTensor { bytes, .. }) in tensors {
            // Linux caches full, aligned chunks in huge pages, which speeds up lookups in the file.
            let aligned_start = (file_offset.wrapping_neg() % CHUNK_BYTES).min(bytes.len());
            read_chunks(job, bytes, 0..aligned_start, &mut hash_and_write)?;
            read_chunks(job, bytes, aligned_start..bytes.len(), &mut hash_and_write)?;
            file_offset += bytes.len();
        }
        Ok(hasher.digest())
    }

    /// Returns the checksum that the model's file would have.
    pub fn compute_checksum(&self, job: &Job) -> Result<u64> {
        self.serialize_body(job, &mut |_| Ok(()))
    }

    pub fn save(&self, path: &Path, job: &Job) -> Result<()> {
        write_atomically(path, |output| self.serialize(job, |bytes| output.write(bytes)))
    }

    /// Memory-maps a model file. This checks its structure; [`Self::verify`] checks its contents.
    pub fn open(path: &Path) -> Result<Self> {
        parse_mapped_file(path, Self::parse)
    }

    pub fn parse(bytes: Array<u8>) -> Result<Self> {
        let (file_header, stored_tensors) = parse_safetensors(&bytes)?;
        let header_json = (file_header.metadata().as_ref())
            .and_then(|metadata| metadata.get(METADATA_KEY))
            .ok_or_else(|| Error::format("a safetensors file, but not a fastnlp model"))?;
        let header: ArchiveHeader =
            serde_json::from_str(header_json).map_err(Error::corrupt_model)?;
        if header.format_version > FORMAT_VERSION {
            return Err(Error::format(format!(
                "format version {} is newer than this fastnlp reads ({FORMAT_VERSION}); upgrade \
                 fastnlp",
                header.format_version
            )));
        }
        let mut tensors: BTreeMap<_, _> = stored_tensors
            .into_iter()
            .map(|tensor| (tensor.name, FlatTensor { dtype: tensor.dtype, bytes: tensor.bytes }))
            .collect();
        tensors.remove(CHECKSUM_TENSOR).ok_or_else(|| Error::corrupt_model("no checksum"))?;
        Ok(Self { header, tensors, file_bytes: Some(bytes) })
    }

    /// Returns the checksum that the file records, which identifies its contents. It is `None` if
    /// the archive was not parsed from a file.
    pub fn checksum(&self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.file_bytes.as_ref()?.last_chunk()?))
    }

    /// Reads the whole file, and fails if its contents do not match the recorded checksum.
    pub fn verify(&self, job: &Job) -> Result<()> {
        let Some(bytes) = &self.file_bytes else { return Ok(()) };
        job.start_stage("verifying", bytes.len(), "B");
        let mut hasher = Xxh3::new();
        read_chunks(job, bytes, 0..bytes.len() - CHECKSUM_BYTES, &mut |chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        if Some(hasher.digest()) == self.checksum() {
            Ok(())
        } else {
            Err(Error::corrupt_model("wrong checksum"))
        }
    }
}

type ByteSink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Passes `range` of `bytes` to `sink` in chunks, with progress reports and cancellation checks.
fn read_chunks(job: &Job, bytes: &Array<u8>, range: Range<usize>, sink: ByteSink) -> Result<()> {
    for chunk_range in chunk_ranges(range, CHUNK_BYTES) {
        job.check_cancelled()?;
        job.advance(chunk_range.len());
        sink(&bytes.read(chunk_range)?)?;
    }
    Ok(())
}
