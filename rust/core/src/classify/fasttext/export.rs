//! Writes a model as a file that fastText can load.

use std::path::Path;

use super::file::{FastTextFile, NO_ROW};
use super::matrix::WeightMatrix;
use super::model::FastText;
use crate::classify::classifier::Classifier;
use crate::io::write_atomically;
use crate::{Error, Job, Result};

impl FastText {
    pub fn export(&self, path: &Path, job: &Job) -> Result<()> {
        match &self.input.bucket_rows {
            Some(bucket_rows) if !self.is_quantized => self.export_expanded(bucket_rows, path, job),
            _ => write_atomically(path, |file| {
                self.file_bytes
                    .chunks(1 << 22)
                    .try_for_each(|chunk| job.check_cancelled().and_then(|()| file.write(chunk)))
            }),
        }
    }

    /// Writes a model with pruned buckets, giving each pruned bucket a row of zeros.
    fn export_expanded(&self, bucket_rows: &[u32], path: &Path, job: &Job) -> Result<()> {
        let header = FastTextFile::parse(&self.file_bytes).map_err(Error::corrupt_model)?.header;
        let has_whitespace = |label: &&String| label.bytes().any(|byte| byte.is_ascii_whitespace());
        if let Some(label) = self.labels().iter().find(has_whitespace) {
            return Err(Error::invalid(format!(
                "fastText's labels cannot contain whitespace, but {label:?} does"
            )));
        }
        let matrix = &self.input.matrix;
        let zero_row = vec![0; 4 * self.dim()];
        let get_row_bytes =
            |&row: &u32| if row == NO_ROW { &zero_row[..] } else { matrix.row_bytes(row) };
        write_atomically(path, |file| {
            file.write(&header.encode(None))?;
            file.write(&matrix.bytes[..header.words.len() * zero_row.len()])?;
            for rows in bucket_rows.chunks(4096) {
                job.check_cancelled()?;
                file.write(&rows.iter().map(get_row_bytes).collect::<Vec<_>>().concat())?;
            }
            file.write(&WeightMatrix::encode_header(self.labels().len(), self.dim()))?;
            file.write(bytemuck::cast_slice(&self.output.weights))
        })
    }
}
