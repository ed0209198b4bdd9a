//! Bindings for lattices. Python receives labels as `int32`, with -1 for `NO_LABEL`.

use fastnlp_core::tag::{self, Chain, LatticeOutput, MAX_LABELS, ScoredPath};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::convert::{NumpyVector, PyJob, to_py_error};

#[derive(FromPyObject)]
enum LabelScores<'py> {
    Float32(PyReadonlyArray1<'py, f32>),
    Float64(PyReadonlyArray1<'py, f64>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ChainScores<'py> {
    start: PyReadonlyArray1<'py, f32>,
    transitions: PyReadonlyArray1<'py, f32>,
    end: PyReadonlyArray1<'py, f32>,
}

#[derive(IntoPyObject)]
struct BestPaths<'py> {
    labels: NumpyVector<'py, i32>,
    scores: NumpyVector<'py, f64>,
}

/// The labels of a path, and its score.
type PyScoredPath<'py> = (NumpyVector<'py, i32>, f64);

fn labels_to_numpy(py: Python<'_>, labels: Vec<u32>) -> NumpyVector<'_, i32> {
    labels.into_iter().map(u32::cast_signed).collect::<Vec<_>>().into_pyarray(py)
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Lattice(pub tag::Lattice);

#[pymethods]
impl Lattice {
    #[new]
    fn new(
        py: Python,
        scores: LabelScores,
        chain: ChainScores,
        offsets: PyReadonlyArray1<usize>,
        job: PyJob,
    ) -> PyResult<Self> {
        let start = chain.start.as_slice()?.to_vec();
        let transitions = chain.transitions.as_slice()?.to_vec();
        let end = chain.end.as_slice()?.to_vec();
        let offsets = offsets.as_slice()?.to_vec();
        let label_count = start.len();
        if !(1..=MAX_LABELS).contains(&label_count)
            || transitions.len() != label_count.pow(2)
            || end.len() != label_count
        {
            return Err(PyValueError::new_err(format!(
                "a lattice needs scores for 1 to {MAX_LABELS} labels, not {label_count}"
            )));
        }
        let build_chain = || Chain::new(start, transitions, end).into();
        match &scores {
            LabelScores::Float32(scores) => scores.as_slice().map(|scores| {
                job.run(py, |job| tag::Lattice::from_scores(build_chain(), scores, offsets, job))
            }),
            LabelScores::Float64(scores) => scores.as_slice().map(|scores| {
                job.run(py, |job| tag::Lattice::from_scores(build_chain(), scores, offsets, job))
            }),
        }?
        .map(Self)
    }

    #[getter]
    fn label_count(&self) -> usize {
        self.0.chain.label_count
    }

    fn get_offsets<'py>(&self, py: Python<'py>) -> NumpyVector<'py, usize> {
        self.0.offsets.to_vec().into_pyarray(py)
    }

    fn with_fixed_labels(&self, labels: PyReadonlyArray1<u32>) -> PyResult<Self> {
        self.0.with_fixed_labels(labels.as_slice()?.to_vec()).map(Self).map_err(to_py_error)
    }

    fn decode_viterbi<'py>(&self, py: Python<'py>, job: PyJob) -> PyResult<BestPaths<'py>> {
        let LatticeOutput { step_values, sequence_scores } =
            job.run(py, |job| self.0.decode_viterbi(true, job))?;
        Ok(BestPaths {
            labels: labels_to_numpy(py, step_values),
            scores: sequence_scores.into_pyarray(py),
        })
    }

    fn decode_posterior<'py>(
        &self,
        py: Python<'py>,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, i32>> {
        Ok(labels_to_numpy(py, job.run(py, |job| self.0.decode_posterior(job))?.step_values))
    }

    fn decode_k_best<'py>(
        &self,
        py: Python<'py>,
        k: usize,
        job: PyJob,
    ) -> PyResult<Vec<Vec<PyScoredPath<'py>>>> {
        let convert_path = |ScoredPath { labels, score }| (labels_to_numpy(py, labels), score);
        let sequences = job.run(py, |job| self.0.decode_k_best(k, job))?;
        Ok(sequences
            .into_iter()
            .map(|paths| paths.into_iter().map(convert_path).collect())
            .collect())
    }

    fn compute_log_partitions<'py>(
        &self,
        py: Python<'py>,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f64>> {
        let output = job.run(py, |job| self.0.run_forward_backward(false, job))?;
        Ok(output.sequence_scores.into_pyarray(py))
    }

    /// Returns a flat matrix of steps by labels.
    fn compute_marginals<'py>(
        &self,
        py: Python<'py>,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let output = job.run(py, |job| self.0.run_forward_backward(true, job))?;
        Ok(output.step_values.into_pyarray(py))
    }
}
