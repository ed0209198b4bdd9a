//! Safetensors files in general: the container of model files and of transformers checkpoints.

use std::fs::File;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::write_atomically;
use crate::collections::Array;
use crate::{Error, Result};

/// The size of the integer that starts the file and gives the length of the JSON header.
pub(super) const LENGTH_PREFIX_BYTES: usize = 8;

/// A tensor whose bytes are shared with the file that it was read from.
pub struct StoredTensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Array<u8>,
}

/// A row-major tensor to write.
pub struct FloatTensor<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    pub values: &'a [f32],
}

/// Returns the header and the tensors of the file whose contents are `bytes`.
pub(super) fn parse_safetensors(bytes: &Array<u8>) -> Result<(Metadata, Vec<StoredTensor>)> {
    let (header_length, header) = SafeTensors::read_metadata(bytes)
        .map_err(|error| Error::corrupt_model(format!("truncated or not a model: {error}")))?;
    let data_start = LENGTH_PREFIX_BYTES + header_length;
    let mut tensors = Vec::new();
    for (name, info) in header.tensors() {
        let (start, end) = info.data_offsets;
        let bytes = bytes.view(data_start + start..data_start + end);
        let bytes = bytes.ok_or_else(|| Error::corrupt_model("truncated"))?;
        tensors.push(StoredTensor { name, dtype: info.dtype, shape: info.shape.clone(), bytes });
    }
    Ok((header, tensors))
}

/// Memory-maps the file at `path` and applies `parse`, adding `path` to any error.
pub(super) fn parse_mapped_file<T>(
    path: &Path,
    parse: impl FnOnce(Array<u8>) -> Result<T>,
) -> Result<T> {
    let bytes = Array::map(File::open(path).map_err(Error::io(path))?, path)?;
    parse(bytes).map_err(|error| Error::in_file(path, error))
}

/// Memory-maps the tensors of any safetensors file.
pub fn read_safetensors(path: &Path) -> Result<Vec<StoredTensor>> {
    parse_mapped_file(path, |bytes| parse_safetensors(&bytes).map(|(_, tensors)| tensors))
}

/// Writes `tensors` with the metadata that transformers requires.
pub fn write_safetensors(path: &Path, tensors: &[FloatTensor]) -> Result<()> {
    let views = tensors.iter().map(|&FloatTensor { name, shape, values }| {
        Ok((name, TensorView::new(Dtype::F32, shape.into(), bytemuck::cast_slice(values))?))
    });
    let views: Result<Vec<_>, SafeTensorError> = views.collect();
    let metadata = Some([("format".into(), "pt".into())].into());
    let bytes = views.and_then(|views| safetensors::serialize(views, metadata));
    write_atomically(path, |output| output.write(&bytes.map_err(Error::corrupt_model)?))
}
