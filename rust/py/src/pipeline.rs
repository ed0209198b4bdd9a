//! Bindings for filtering corpora. The argument structs are extracted from the classes of the same
//! names in `fastnlp.pipeline.specs`.

use std::path::PathBuf;

use fastnlp_core::pipeline::{
    self, CcnetScorer, ClassifierOptions, DsirFeatures, Preset, Scorer, ShardOptions, Step,
    StepConfig, StepResult,
};
use fastnlp_core::runtime::{chunk_ranges, map_ordered};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::align::Aligner;
use crate::classify::Classifier;
use crate::convert::{NumpyVector, Options, PyJob, PyMessage, PySource, wrap_py_error};
use crate::ngram::Predictor;
use crate::subword::Tokenizer;

const RECORDS_PER_TASK: usize = 64;

#[derive(FromPyObject)]
struct ClassifierSpec<'py> {
    model: Bound<'py, Classifier>,
    options: Options<ClassifierOptions>,
}

#[derive(FromPyObject)]
struct PerplexitySpec<'py> {
    model: Bound<'py, Predictor>,
}

#[derive(FromPyObject)]
struct CcnetSpec<'py> {
    model: Bound<'py, Predictor>,
    tokenizer: Bound<'py, Tokenizer>,
    preset: Options<Preset>,
}

#[derive(FromPyObject)]
struct DifferenceSpec<'py> {
    in_domain: Bound<'py, Predictor>,
    general: Vec<Bound<'py, Predictor>>,
}

#[derive(FromPyObject)]
struct ImportanceSpec<'py> {
    features: Options<DsirFeatures>,
    weights: PyReadonlyArray1<'py, f64>,
}

#[derive(FromPyObject)]
struct AlignmentSpec<'py> {
    model: Bound<'py, Aligner>,
}

#[derive(FromPyObject)]
struct FingerprintSpec {
    texts_per_record: usize,
    lowercase: bool,
}

#[derive(FromPyObject)]
struct CallbackSpec {
    callback: Py<PyAny>,
}

/// The result of a `CallbackSpec`'s callback, with one label and one score per text.
#[derive(FromPyObject)]
struct TextScores {
    labels: Vec<f64>,
    scores: Vec<f64>,
}

#[derive(FromPyObject)]
struct StepSpec {
    config: Options<StepConfig>,
    #[pyo3(from_py_with = extract_scorer)]
    scorer: Scorer,
}

#[derive(FromPyObject)]
struct OutputPaths {
    kept: Option<PathBuf>,
    rejected: Option<PathBuf>,
    scores: Option<PathBuf>,
    kept_targets: Option<PathBuf>,
    rows: Option<PathBuf>,
}

#[derive(FromPyObject)]
struct ShardSpec {
    path: PathBuf,
    target_path: Option<PathBuf>,
    options: Options<ShardOptions>,
}

/// Converts one of the scorer specs, according to its `kind` attribute.
fn extract_scorer(spec: &Bound<PyAny>) -> PyResult<Scorer> {
    Ok(match &*spec.getattr("kind")?.extract::<PyBackedStr>()? {
        "classifier" => {
            let ClassifierSpec { model, options } = spec.extract()?;
            Scorer::Classifier { model: model.get().model.clone(), options: options.0 }
        }
        "perplexity" => {
            let PerplexitySpec { model } = spec.extract()?;
            Scorer::Perplexity(model.get().0.clone())
        }
        "ccnet" => {
            let CcnetSpec { model, tokenizer, preset } = spec.extract()?;
            Scorer::Ccnet(CcnetScorer::new(
                model.get().0.clone(),
                tokenizer.get().0.clone(),
                preset.0,
            ))
        }
        "difference" => {
            let DifferenceSpec { in_domain, general } = spec.extract()?;
            let general = general.iter().map(|model| model.get().0.clone()).collect();
            Scorer::Difference { in_domain: in_domain.get().0.clone(), general }
        }
        "importance" => {
            let ImportanceSpec { features, weights } = spec.extract()?;
            Scorer::Importance { features: features.0, weights: weights.as_slice()?.to_vec() }
        }
        "alignment" => {
            let AlignmentSpec { model } = spec.extract()?;
            Scorer::Alignment(model.get().0.clone().into())
        }
        "fingerprint" => {
            let FingerprintSpec { texts_per_record, lowercase } = spec.extract()?;
            Scorer::Fingerprint { texts_per_record, lowercase }
        }
        "callback" => {
            let CallbackSpec { callback } = spec.extract()?;
            Scorer::Callback(Box::new(move |texts| {
                let TextScores { labels, scores } =
                    Python::attach(|py| callback.bind(py).call1((texts,))?.extract())
                        .map_err(wrap_py_error)?;
                let results = labels.into_iter().zip(scores);
                Ok(results.map(|(label, score)| StepResult { label, score }).collect())
            }))
        }
        kind => return Err(PyTypeError::new_err(format!("unknown kind of scorer {kind:?}"))),
    })
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Filter(pipeline::Filter);

#[pymethods]
impl Filter {
    #[new]
    fn new(steps: Vec<StepSpec>) -> Self {
        let steps =
            steps.into_iter().map(|step| Step { config: step.config.0, scorer: step.scorer });
        Self(pipeline::Filter { steps: steps.collect() })
    }

    /// Returns the concatenated rows of `records`.
    fn score_records<'py>(
        &self,
        py: Python<'py>,
        records: Vec<Vec<PyBackedStr>>,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f64>> {
        let tasks = chunk_ranges(0..records.len(), RECORDS_PER_TASK);
        let rows = job.run(py, |job| {
            map_ordered(job, tasks, |range| self.0.score_records(&records[range], job))
        })?;
        Ok(rows.concat().into_pyarray(py))
    }

    /// Filters one shard, and returns a description of its first malformed record, if any.
    fn run_shard(
        &self,
        py: Python,
        shard: ShardSpec,
        stored_rows: Option<PyReadonlyArray1<f64>>,
        output_paths: OutputPaths,
        job: PyJob,
    ) -> PyResult<Option<PyMessage>> {
        let ShardSpec { path, target_path, options: Options(options) } = shard;
        let OutputPaths { kept, rejected, scores, kept_targets, rows } = output_paths;
        let output_paths = pipeline::OutputPaths { kept, rejected, scores, kept_targets, rows };
        let stored_rows = stored_rows.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        let problem = job.run(py, |job| {
            let target_path = target_path.as_deref();
            self.0.run_shard(&path, target_path, &options, stored_rows, &output_paths, job)
        })?;
        Ok(problem.map(PyMessage))
    }
}

/// Returns the number of DSIR features of `sources` in each bucket.
#[pyfunction]
fn count_dsir_buckets<'py>(
    sources: &Bound<'py, PyAny>,
    features: Options<DsirFeatures>,
    job: PyJob,
) -> PyResult<NumpyVector<'py, u64>> {
    let py = sources.py();
    let mut source = PySource::new(sources, &job)?;
    Ok(job.run(py, |job| features.0.count_buckets(&mut source, job))?.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Filter>()?;
    module.add_function(wrap_pyfunction!(count_dsir_buckets, module)?)
}
