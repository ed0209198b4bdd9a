//! Word alignment.

use std::borrow::Cow;
use std::path::PathBuf;

use fastnlp_core::align::{
    self, AlignedBatch, AlignerOptions, Decoding, ExpectedCounts, FertilityModel, Link,
    OutputFields, Symmetrization,
};
use fastnlp_core::text::Source;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};

use crate::bitext::PyBitext;
use crate::convert::{
    ArrayView, ModelArchive, NumpyVector, Options, PyJob, list_words, to_py_error, wrap_py_error,
};
use crate::preprocessor::PyPreprocessor;

/// Converts a link to a tuple. A corpus has millions of links, so the tuples of small positions are
/// cached.
fn to_link_tuple(py: Python<'_>, [source, target]: Link) -> PyResult<Bound<'_, PyTuple>> {
    const CACHED_POSITIONS: u16 = 64;
    static TUPLES: PyOnceLock<Vec<Py<PyTuple>>> = PyOnceLock::new();
    if source.max(target) >= CACHED_POSITIONS {
        return PyTuple::new(py, [source, target]);
    }
    let create_tuple = |index| {
        PyTuple::new(py, [index / CACHED_POSITIONS, index % CACHED_POSITIONS]).map(Bound::unbind)
    };
    let tuples = TUPLES.get_or_try_init(py, || {
        (0..CACHED_POSITIONS * CACHED_POSITIONS).map(create_tuple).collect::<PyResult<_>>()
    })?;
    Ok(tuples[usize::from(source * CACHED_POSITIONS + target)].bind(py).clone())
}

/// Appends one list of links per sentence pair to `rows`.
fn append_rows(
    rows: &Bound<PyList>,
    aligned: &AlignedBatch,
    with_posteriors: bool,
) -> PyResult<()> {
    let py = rows.py();
    for &[start, end] in aligned.links.offsets.array_windows() {
        let links = aligned.links.values[start..end].iter();
        let row = if with_posteriors {
            let links = links.zip(&aligned.posteriors[start..end]);
            PyList::new(py, links.map(|([source, target], posterior)| (source, target, posterior)))?
        } else {
            PyList::new(
                py,
                links.map(|&link| to_link_tuple(py, link)).collect::<PyResult<Vec<_>>>()?,
            )?
        };
        rows.append(row)?;
    }
    Ok(())
}

/// Converts to the `TypedDict` of the same name in `_align.pyi`.
#[derive(IntoPyObject)]
struct PairPosteriors<'py> {
    source_tokens: Vec<String>,
    target_tokens: Vec<String>,
    posteriors: NumpyVector<'py, f32>,
}

/// Converts to the `TypedDict` of the same name in `_align.pyi`.
#[derive(IntoPyObject)]
struct FertilityArrays<'a> {
    words: Vec<Cow<'a, str>>,
    null_translations: ArrayView,
    table: ArrayView,
    conditioning_classes: ArrayView,
    generated_classes: ArrayView,
    class_count: usize,
    max_length: usize,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Aligner(pub align::Aligner);

#[pymethods]
impl Aligner {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        align::Aligner::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(
        py: Python,
        bitext: PyBitext,
        preprocessor: PyPreprocessor,
        options: Options<AlignerOptions>,
        initial_only: bool,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut bitext = bitext.open(&job)?;
        job.run(py, |job| {
            align::Aligner::train(&mut bitext, preprocessor.0, options.0, initial_only, job)
        })
        .map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn word_count(&self) -> usize {
        self.0.vocabulary.word_count()
    }

    fn count_word_pairs(&self) -> usize {
        self.0.count_word_pairs()
    }

    fn align_bitext(
        &self,
        py: Python,
        bitext: PyBitext,
        decoding: Options<Decoding>,
        with_posteriors: bool,
        job: PyJob,
    ) -> PyResult<Py<PyList>> {
        let mut bitext = bitext.open(&job)?;
        let rows = PyList::empty(py).unbind();
        let append_batch = |aligned| {
            Python::attach(|py| append_rows(rows.bind(py), &aligned, with_posteriors))
                .map_err(wrap_py_error)
        };
        job.run(py, |job| {
            self.0.align_bitext(&mut bitext, decoding.0, job, |aligned| aligned, append_batch)
        })?;
        Ok(rows)
    }

    fn align_to_file(
        &self,
        py: Python,
        bitext: PyBitext,
        decoding: Options<Decoding>,
        fields: Options<OutputFields>,
        path: PathBuf,
        job: PyJob,
    ) -> PyResult<()> {
        let mut bitext = bitext.open(&job)?;
        job.run(py, |job| self.0.align_to_file(&mut bitext, decoding.0, fields.0, &path, job))
    }

    /// Returns the forward and the reverse score of each pair, flattened.
    fn score_bitext<'py>(
        &self,
        py: Python<'py>,
        bitext: PyBitext,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let mut bitext = bitext.open(&job)?;
        let mut scores = Vec::new();
        let append_batch = |batch_scores: Vec<_>| {
            scores.extend(batch_scores.into_flattened());
            Ok(())
        };
        job.run(py, |job| {
            self.0.align_bitext(
                &mut bitext,
                Decoding::None,
                job,
                |aligned| aligned.scores,
                append_batch,
            )
        })?;
        Ok(scores.into_pyarray(py))
    }

    /// `bitext` has one pair.
    fn compute_posteriors<'py>(
        &self,
        py: Python<'py>,
        bitext: PyBitext,
        job: PyJob,
    ) -> PyResult<PairPosteriors<'py>> {
        let mut bitext = bitext.open(&job)?;
        let result = job.run(py, |job| match bitext.next_chunk(1)? {
            Some(chunk) => self.0.compute_posteriors(&*chunk.decode(job)?, job),
            None => Ok(align::PairPosteriors::default()),
        })?;
        let [source_tokens, target_tokens] = result.tokens;
        Ok(PairPosteriors {
            source_tokens,
            target_tokens,
            posteriors: result.posteriors.into_pyarray(py),
        })
    }

    /// `bitext` has one pair.
    fn score_alignment(
        &self,
        py: Python,
        bitext: PyBitext,
        reverse: bool,
        alignment: Vec<usize>,
        job: PyJob,
    ) -> PyResult<Option<f64>> {
        let mut bitext = bitext.open(&job)?;
        job.run(py, |job| match bitext.next_chunk(1)? {
            Some(chunk) => {
                self.0.score_alignment(&*chunk.decode(job)?, reverse.into(), &alignment, job)
            }
            None => Ok(None),
        })
    }

    /// Returns `None` unless this is one of Models 3 to 5.
    fn get_fertility_arrays(&self, reverse: bool) -> Option<FertilityArrays<'_>> {
        let FertilityModel { layout, table, word_classes, .. } =
            self.0.fertility_model(reverse.into())?;
        Some(FertilityArrays {
            words: list_words(&self.0.vocabulary),
            null_translations: ArrayView::new(self.0.null_translations(reverse.into())),
            table: ArrayView::new(table),
            conditioning_classes: ArrayView::new(&word_classes.conditioning),
            generated_classes: ArrayView::new(&word_classes.generated),
            class_count: layout.class_count,
            max_length: layout.max_length,
        })
    }

    /// Returns the rows of the public `Aligner.lexicon`, for one conditioning `word` if it is set.
    fn extract_lexicon(
        &self,
        py: Python,
        reverse: bool,
        min_probability: f32,
        word: Option<&str>,
    ) -> Vec<(Cow<'_, str>, Cow<'_, str>, f32)> {
        let Self(model) = self;
        let word_id = word.map(|word| {
            model
                .vocabulary
                .id(model.preprocessor.normalize_token(word).as_bytes())
                .unwrap_or(u32::MAX)
        });
        let get_word = |id| String::from_utf8_lossy(model.vocabulary.word(id));
        let entries = py.detach(|| model.extract_lexicon(reverse.into(), min_probability, word_id));
        entries
            .into_iter()
            .map(|entry| {
                (
                    get_word(entry.conditioning_word),
                    get_word(entry.generated_word),
                    entry.probability,
                )
            })
            .collect()
    }

    fn compute_expected_counts(
        &self,
        py: Python,
        bitext: PyBitext,
        job: PyJob,
    ) -> PyResult<AlignmentCounts> {
        let mut bitext = bitext.open(&job)?;
        job.run(py, |job| self.0.compute_expected_counts(&mut bitext, job)).map(AlignmentCounts)
    }

    fn reestimate(&self, py: Python, counts: &AlignmentCounts, job: PyJob) -> PyResult<Self> {
        job.run(py, |job| self.0.reestimate(&counts.0, job)).map(Self)
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct AlignmentCounts(ExpectedCounts);

#[pymethods]
impl AlignmentCounts {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        ExpectedCounts::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Bound<Self>>) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        py.detach(|| ExpectedCounts::merge(&parts)).map(Self).map_err(to_py_error)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn log_likelihoods(&self) -> (f64, f64) {
        self.0.log_likelihoods().into()
    }
}

#[pyfunction]
pub fn symmetrize_links(
    forward: Vec<Link>,
    reverse: Vec<Link>,
    method: Options<Symmetrization>,
) -> Vec<(u16, u16)> {
    method.0.combine_links([&forward, &reverse]).into_iter().map(Into::into).collect()
}

#[pyfunction]
pub fn symmetrize_files(
    py: Python,
    files: PyBitext,
    method: Options<Symmetrization>,
    output_path: PathBuf,
    job: PyJob,
) -> PyResult<()> {
    let mut lines = files.open(&job)?;
    job.run(py, |job| align::symmetrize_files(&mut lines, method.0, &output_path, job))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Aligner>()?;
    module.add_class::<AlignmentCounts>()?;
    module.add_function(wrap_pyfunction!(symmetrize_links, module)?)?;
    module.add_function(wrap_pyfunction!(symmetrize_files, module)?)?;
    Ok(())
}
