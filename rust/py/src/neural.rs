//! The kernels of `fastnlp.neural`, on contiguous float32 arrays of any shape. The functions of the
//! same names in `fastnlp_core::neural` document the arguments.

use std::sync::{Arc, Mutex};

use fastnlp_core::math::gemm::{self, LeftOperand, MatrixShape, RightOperand};
use fastnlp_core::neural;
use numpy::prelude::*;
use numpy::{PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use crate::convert::NumpyVector;

type Floats<'py> = PyReadonlyArrayDyn<'py, f32>;
type FloatsMut<'py> = PyReadwriteArrayDyn<'py, f32>;
type Indices<'py> = PyReadonlyArrayDyn<'py, u32>;

/// For fewer values, reacquiring the GIL would take longer than the kernel.
const MIN_VALUES_TO_RELEASE_GIL: usize = 1 << 13;

/// Runs `kernel`, without the GIL if it processes enough values.
fn run_kernel<R: Send>(py: Python, value_count: usize, kernel: impl FnOnce() -> R + Send) -> R {
    if value_count < MIN_VALUES_TO_RELEASE_GIL { kernel() } else { py.detach(kernel) }
}

/// The right operand of products, packed once.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct PackedMatrix(Arc<RightOperand>);

#[pymethods]
impl PackedMatrix {
    #[new]
    fn new(matrix: Floats, is_quantized: bool) -> PyResult<Self> {
        let shape = MatrixShape { row_count: matrix.shape()[0], column_count: matrix.shape()[1] };
        let is_transposed = !matrix.is_c_contiguous();
        let values = matrix.as_slice()?;
        let pack_matrix = || {
            if is_quantized {
                RightOperand::Quantized(gemm::QuantizedMatrix::new(values, shape, is_transposed))
            } else {
                RightOperand::Float(gemm::PackedMatrix::new(values, shape, is_transposed))
            }
        };
        Ok(Self(run_kernel(matrix.py(), values.len(), pack_matrix).into()))
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct MatmulThreadPool(Mutex<gemm::MatmulThreadPool>);

#[pymethods]
impl MatmulThreadPool {
    #[new]
    fn new(thread_count: usize) -> Self {
        Self(gemm::MatmulThreadPool::new(thread_count).into())
    }

    fn multiply(
        &self,
        left: Floats,
        right: &PackedMatrix,
        bias: Option<Floats>,
        mut output: FloatsMut,
    ) -> PyResult<()> {
        let py = left.py();
        let left = LeftOperand { values: left.as_slice()?, is_transposed: !left.is_c_contiguous() };
        let bias = bias.as_ref().map(Floats::as_slice).transpose()?.unwrap_or_default();
        let output = output.as_slice_mut()?;
        // About 64 multiplications take as long as one value of an elementwise kernel.
        run_kernel(py, left.values.len() * right.0.shape().column_count / 64, || {
            let mut pool = self.0.lock().expect("an earlier product panicked");
            pool.multiply(left, &right.0, bias, output);
        });
        Ok(())
    }
}

#[derive(FromPyObject)]
struct AttentionInputs<'py> {
    queries: Floats<'py>,
    memory: Floats<'py>,
    sequences: Indices<'py>,
    dim: usize,
    head_count: usize,
    is_causal: bool,
}

impl AttentionInputs<'_> {
    fn to_attention(&self) -> PyResult<neural::Attention<'_>> {
        Ok(neural::Attention {
            queries: self.queries.as_slice()?,
            query_stride: self.queries.shape()[1],
            memory: self.memory.as_slice()?,
            memory_stride: self.memory.shape()[1],
            sequences: neural::SequenceSpan::from_matrix(self.sequences.as_slice()?),
            dim: self.dim,
            head_count: self.head_count,
            is_causal: self.is_causal,
        })
    }
}

#[derive(FromPyObject)]
struct LossGradient<'py> {
    loss_weight: f32,
    label_smoothing: f32,
    bias_gradient: FloatsMut<'py>,
}

#[derive(FromPyObject)]
struct AdamStep {
    learning_rate: f32,
    weight_decay: f32,
    gradient_scale: f32,
    step: i32,
}

#[derive(IntoPyObject)]
struct TopPredictions<'py> {
    ids: NumpyVector<'py, u32>,
    log_probs: NumpyVector<'py, f32>,
}

/// A namespace for the kernels.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct NeuralKernels;

#[pymethods]
impl NeuralKernels {
    #[staticmethod]
    fn lstm(
        py: Python,
        hidden_size: usize,
        mut gates: FloatsMut,
        recurrent: Floats,
        previous_cells: Floats,
        mut cells: FloatsMut,
        mut hidden: FloatsMut,
    ) -> PyResult<()> {
        let gates = gates.as_slice_mut()?;
        let recurrent = recurrent.as_slice()?;
        let previous_cells = previous_cells.as_slice()?;
        let cells = cells.as_slice_mut()?;
        let hidden = hidden.as_slice_mut()?;
        run_kernel(py, gates.len(), || {
            neural::lstm(hidden_size, gates, recurrent, previous_cells, cells, hidden);
        });
        Ok(())
    }

    #[staticmethod]
    fn lstm_backward(
        py: Python,
        hidden_size: usize,
        mut gates: FloatsMut,
        previous_cells: Floats,
        cells: Floats,
        hidden_gradient: Floats,
        mut cell_gradient: FloatsMut,
    ) -> PyResult<()> {
        let gates = gates.as_slice_mut()?;
        let previous_cells = previous_cells.as_slice()?;
        let cells = cells.as_slice()?;
        let hidden_gradient = hidden_gradient.as_slice()?;
        let cell_gradient = cell_gradient.as_slice_mut()?;
        run_kernel(py, gates.len(), || {
            neural::lstm_backward(
                hidden_size,
                gates,
                previous_cells,
                cells,
                hidden_gradient,
                cell_gradient,
            );
        });
        Ok(())
    }

    #[staticmethod]
    fn gru(
        py: Python,
        hidden_size: usize,
        mut gates: FloatsMut,
        mut recurrent: FloatsMut,
        previous_hidden: Floats,
        mut hidden: FloatsMut,
    ) -> PyResult<()> {
        let gates = gates.as_slice_mut()?;
        let recurrent = recurrent.as_slice_mut()?;
        let previous_hidden = previous_hidden.as_slice()?;
        let hidden = hidden.as_slice_mut()?;
        run_kernel(py, gates.len(), || {
            neural::gru(hidden_size, gates, recurrent, previous_hidden, hidden);
        });
        Ok(())
    }

    #[staticmethod]
    fn gru_backward(
        py: Python,
        hidden_size: usize,
        mut gates: FloatsMut,
        mut recurrent: FloatsMut,
        previous_hidden: Floats,
        mut hidden_gradient: FloatsMut,
    ) -> PyResult<()> {
        let gates = gates.as_slice_mut()?;
        let recurrent = recurrent.as_slice_mut()?;
        let previous_hidden = previous_hidden.as_slice()?;
        let hidden_gradient = hidden_gradient.as_slice_mut()?;
        run_kernel(py, gates.len(), || {
            neural::gru_backward(hidden_size, gates, recurrent, previous_hidden, hidden_gradient);
        });
        Ok(())
    }

    /// Returns the attention weights if `save_weights`, or else an empty array.
    #[staticmethod]
    fn attention<'py>(
        py: Python<'py>,
        inputs: AttentionInputs,
        mut output: FloatsMut,
        save_weights: bool,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let attention = inputs.to_attention()?;
        let output = output.as_slice_mut()?;
        let mut weights = Vec::new();
        run_kernel(py, output.len(), || {
            attention.forward(output, save_weights.then_some(&mut weights));
        });
        Ok(weights.into_pyarray(py))
    }

    #[staticmethod]
    fn attention_step(
        py: Python,
        inputs: AttentionInputs,
        memory_rows: Indices,
        mut output: FloatsMut,
    ) -> PyResult<()> {
        let attention = inputs.to_attention()?;
        let memory_rows = memory_rows.as_slice()?;
        let output = output.as_slice_mut()?;
        run_kernel(py, output.len(), || attention.forward_step(memory_rows, output));
        Ok(())
    }

    #[staticmethod]
    fn attention_backward(
        py: Python,
        inputs: AttentionInputs,
        output_gradient: Floats,
        mut query_gradient: FloatsMut,
        mut memory_gradient: Option<FloatsMut>,
    ) -> PyResult<()> {
        let attention = inputs.to_attention()?;
        let output_gradient = output_gradient.as_slice()?;
        let query_gradient = query_gradient.as_slice_mut()?;
        let memory_gradient = memory_gradient.as_mut().map(FloatsMut::as_slice_mut).transpose()?;
        run_kernel(py, output_gradient.len(), || {
            attention.backward(output_gradient, query_gradient, memory_gradient);
        });
        Ok(())
    }

    #[staticmethod]
    fn cross_entropy<'py>(
        py: Python<'py>,
        mut scores: FloatsMut,
        bias: Floats,
        targets: Indices,
        mut backward: Option<LossGradient>,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let backward = match &mut backward {
            Some(backward) => Some(neural::LossGradient {
                loss_weight: backward.loss_weight,
                label_smoothing: backward.label_smoothing,
                bias_gradient: backward.bias_gradient.as_slice_mut()?,
            }),
            None => None,
        };
        let scores = scores.as_slice_mut()?;
        let bias = bias.as_slice()?;
        let targets = targets.as_slice()?;
        let log_probs =
            run_kernel(py, scores.len(), || neural::cross_entropy(scores, bias, targets, backward));
        Ok(log_probs.into_pyarray(py))
    }

    #[staticmethod]
    fn predict_top_k<'py>(
        py: Python<'py>,
        mut scores: FloatsMut,
        bias: Floats,
        k: usize,
    ) -> PyResult<TopPredictions<'py>> {
        let scores = scores.as_slice_mut()?;
        let bias = bias.as_slice()?;
        let neural::TopPredictions { ids, log_probs } =
            run_kernel(py, scores.len(), || neural::predict_top_k(scores, bias, k));
        Ok(TopPredictions { ids: ids.into_pyarray(py), log_probs: log_probs.into_pyarray(py) })
    }

    #[staticmethod]
    fn layer_norm(
        py: Python,
        input: Floats,
        gains: Floats,
        biases: Floats,
        epsilon: f32,
        mut output: FloatsMut,
    ) -> PyResult<()> {
        let input = input.as_slice()?;
        let gains = gains.as_slice()?;
        let biases = biases.as_slice()?;
        let output = output.as_slice_mut()?;
        run_kernel(py, output.len(), || neural::layer_norm(input, gains, biases, epsilon, output));
        Ok(())
    }

    #[staticmethod]
    fn layer_norm_backward(
        py: Python,
        input: Floats,
        gains: Floats,
        epsilon: f32,
        mut gradient: FloatsMut,
        mut gain_gradient: FloatsMut,
        mut bias_gradient: FloatsMut,
    ) -> PyResult<()> {
        let input = input.as_slice()?;
        let gains = gains.as_slice()?;
        let gradient = gradient.as_slice_mut()?;
        let gain_gradient = gain_gradient.as_slice_mut()?;
        let bias_gradient = bias_gradient.as_slice_mut()?;
        run_kernel(py, input.len(), || {
            neural::layer_norm_backward(
                input,
                gains,
                epsilon,
                gradient,
                gain_gradient,
                bias_gradient,
            );
        });
        Ok(())
    }

    #[staticmethod]
    fn gelu(py: Python, input: Floats, is_exact: bool, mut output: FloatsMut) -> PyResult<()> {
        let input = input.as_slice()?;
        let output = output.as_slice_mut()?;
        run_kernel(py, input.len(), || neural::gelu(input, is_exact, output));
        Ok(())
    }

    #[staticmethod]
    fn gelu_backward(
        py: Python,
        input: Floats,
        is_exact: bool,
        mut gradient: FloatsMut,
    ) -> PyResult<()> {
        let input = input.as_slice()?;
        let gradient = gradient.as_slice_mut()?;
        run_kernel(py, input.len(), || neural::gelu_backward(input, is_exact, gradient));
        Ok(())
    }

    #[staticmethod]
    fn dropout(
        py: Python,
        input: Floats,
        rate: f32,
        seed: u32,
        mut output: FloatsMut,
    ) -> PyResult<()> {
        let input = input.as_slice()?;
        let output = output.as_slice_mut()?;
        run_kernel(py, input.len(), || neural::dropout(input, rate, seed, output));
        Ok(())
    }

    #[staticmethod]
    fn scatter_add(
        py: Python,
        mut table: FloatsMut,
        row_indices: Indices,
        values: Floats,
        row_size: usize,
    ) -> PyResult<()> {
        let table = table.as_slice_mut()?;
        let row_indices = row_indices.as_slice()?;
        let values = values.as_slice()?;
        run_kernel(py, values.len(), || neural::scatter_add(table, row_indices, values, row_size));
        Ok(())
    }

    #[staticmethod]
    fn adam(
        py: Python,
        step: AdamStep,
        gradient: Floats,
        mut weights: FloatsMut,
        mut first_moments: FloatsMut,
        mut second_moments: FloatsMut,
    ) -> PyResult<()> {
        let AdamStep { learning_rate, weight_decay, gradient_scale, step } = step;
        let step = neural::AdamStep { learning_rate, weight_decay, gradient_scale, step };
        let gradient = gradient.as_slice()?;
        let weights = weights.as_slice_mut()?;
        let first_moments = first_moments.as_slice_mut()?;
        let second_moments = second_moments.as_slice_mut()?;
        run_kernel(py, gradient.len(), || {
            step.update_weights(gradient, weights, first_moments, second_moments);
        });
        Ok(())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<MatmulThreadPool>()?;
    module.add_class::<NeuralKernels>()?;
    module.add_class::<PackedMatrix>()?;
    Ok(())
}
