//! Phrase-based translation.

use std::path::PathBuf;
use std::sync::Arc;

use fastnlp_core::align::Decoding;
use fastnlp_core::translate::{self, Decoder, DecoderOptions, FeatureVector, Translation};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::align::Aligner;
use crate::bitext::PyBitext;
use crate::convert::{ModelArchive, Options, PyJob, to_py_error};
use crate::ngram::BinaryModel;

/// Converts to the `TypedDict` of the same name in `_translate.pyi`.
#[derive(IntoPyObject)]
struct Hypothesis {
    text: String,
    score: f32,
    features: FeatureVector,
    spans: Vec<(usize, usize)>,
}

impl From<Translation> for Hypothesis {
    fn from(Translation { text, score, features, spans }: Translation) -> Self {
        Self { text, score, features, spans }
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct PhraseTable(Arc<translate::PhraseTable>);

#[pymethods]
impl PhraseTable {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        translate::PhraseTable::from_archive(&archive.0)
            .map(Arc::new)
            .map(Self)
            .map_err(to_py_error)
    }

    #[staticmethod]
    fn from_bitext(
        py: Python,
        bitext: PyBitext,
        aligner: &Aligner,
        decoding: Options<Decoding>,
        max_phrase_length: usize,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut bitext = bitext.open(&job)?;
        let table = job.run(py, |job| {
            translate::PhraseTable::from_bitext(
                &mut bitext,
                &aligner.0,
                decoding.0,
                max_phrase_length,
                job,
            )
        })?;
        Ok(Self(Arc::new(table)))
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn entry_count(&self) -> usize {
        self.0.entry_count()
    }

    fn export_moses(&self, py: Python, path: PathBuf, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.0.export_moses(&path, job))
    }

    /// Returns up to `count` hypotheses for each of `texts`, best first.
    fn translate_texts(
        &self,
        py: Python,
        language_model: &BinaryModel,
        texts: Vec<PyBackedStr>,
        options: Options<DecoderOptions>,
        count: usize,
        job: PyJob,
    ) -> PyResult<Vec<Vec<Hypothesis>>> {
        let decoder =
            Decoder { phrase_table: self.0.clone(), language_model: language_model.0.clone() };
        let texts: Vec<_> = texts.iter().map(|text| &**text).collect();
        let lists = job.run(py, |job| decoder.translate_texts(&texts, &options.0, count, job))?;
        Ok(lists.into_iter().map(|list| list.into_iter().map(Hypothesis::from).collect()).collect())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PhraseTable>()?;
    Ok(())
}
