//! A thread pool that splits each product by columns, for one pass through a network.
//!
//! The product for one sentence takes about as long as starting or waking a thread. The workers
//! therefore live for the entire pass and spin between products. Each gets a copy of its inputs.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;
use std::time::{Duration, Instant};

use super::packed::PackedMatrix;
use super::quantization::OperandVectors;
use super::quantized::{QuantizedMatrix, QuantizedRow};
use super::tile::{BLOCK_COLUMNS, MatrixShape, StridedOutput};
use crate::runtime::chunk_ranges;

const MIN_MULTIPLICATIONS_PER_THREAD: usize = 1 << 20;
/// Reading a value of the right operand takes as long as this many multiplications by it.
const READ_COST: usize = 6;
/// How long a thread polls a channel before it blocks.
const SPIN_TIMEOUT: Duration = Duration::from_micros(500);

#[derive(Clone, Copy)]
pub struct LeftOperand<'a> {
    pub values: &'a [f32],
    /// Whether `values` is column-major, which requires a quantized right operand.
    pub is_transposed: bool,
}

pub enum RightOperand {
    Float(PackedMatrix),
    Quantized(QuantizedMatrix),
}

impl RightOperand {
    pub fn shape(&self) -> MatrixShape {
        match self {
            Self::Float(matrix) => matrix.shape,
            Self::Quantized(matrix) => matrix.shape,
        }
    }

    fn multiply(
        &self,
        left: LeftOperand,
        column_range: &Range<usize>,
        bias: &[f32],
        output: StridedOutput,
        strip: &mut Vec<QuantizedRow>,
    ) {
        match self {
            Self::Float(matrix) => {
                assert!(!left.is_transposed, "a transposed left operand needs a quantized matrix");
                matrix.multiply(left.values, column_range, bias, output);
            }
            Self::Quantized(matrix) => {
                let left = OperandVectors {
                    values: left.values,
                    count: left.values.len() / matrix.shape.row_count,
                    length: matrix.shape.row_count,
                    are_contiguous: !left.is_transposed,
                };
                matrix.multiply(left, column_range, bias, output, strip);
            }
        }
    }
}

/// The buffers of one worker, which are sent with each task and returned with its result.
#[derive(Default)]
struct TaskBuffers {
    left: Vec<f32>,
    bias: Vec<f32>,
    output: Vec<f32>,
}

/// The columns of one product that a worker computes.
struct ColumnTask {
    right: Arc<RightOperand>,
    column_range: Range<usize>,
    is_left_transposed: bool,
    buffers: TaskBuffers,
}

impl ColumnTask {
    fn run(mut self, strip: &mut Vec<QuantizedRow>) -> TaskBuffers {
        let TaskBuffers { left, bias, output } = &mut self.buffers;
        let row_stride = self.column_range.len();
        output.resize(left.len() / self.right.shape().row_count * row_stride, 0.0);
        let left = LeftOperand { values: left, is_transposed: self.is_left_transposed };
        let output = StridedOutput { values: output, row_stride };
        self.right.multiply(left, &self.column_range, bias, output, strip);
        self.buffers
    }
}

/// Returns the next message, or `None` if the channel is closed.
fn receive_spinning<T>(receiver: &Receiver<T>) -> Option<T> {
    let start_time = Instant::now();
    while start_time.elapsed() < SPIN_TIMEOUT {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => thread::yield_now(),
            result => return result.ok(),
        }
    }
    receiver.recv().ok()
}

struct Worker {
    tasks: Sender<ColumnTask>,
    results: Receiver<TaskBuffers>,
    idle_buffers: TaskBuffers,
}

impl Worker {
    /// Returns `None` if the operating system cannot create a thread.
    fn spawn() -> Option<Self> {
        let (tasks, task_receiver) = channel::<ColumnTask>();
        let (result_sender, results) = channel();
        let run_tasks = move || {
            let mut strip = Vec::new();
            while let Some(task) = receive_spinning(&task_receiver) {
                if result_sender.send(task.run(&mut strip)).is_err() {
                    break;
                }
            }
        };
        thread::Builder::new().spawn(run_tasks).ok()?;
        Some(Self { tasks, results, idle_buffers: TaskBuffers::default() })
    }
}

/// Spawns its workers when a product first needs them. They exit when the pool is dropped.
pub struct MatmulThreadPool {
    /// The maximum, including the calling thread.
    thread_count: usize,
    workers: Vec<Worker>,
    strip: Vec<QuantizedRow>,
}

impl MatmulThreadPool {
    pub fn new(thread_count: usize) -> Self {
        Self { thread_count, workers: Vec::new(), strip: Vec::new() }
    }

    /// Writes `left` times `right` to the row-major `output`, plus `bias` unless it is empty.
    pub fn multiply(
        &mut self,
        left: LeftOperand,
        right: &Arc<RightOperand>,
        bias: &[f32],
        output: &mut [f32],
    ) {
        let MatrixShape { row_count: inner_size, column_count } = right.shape();
        let cost = usize::from(!left.values.is_empty())
            * (left.values.len() + READ_COST * inner_size)
            * column_count;
        let worker_count = self.thread_count.min(cost / MIN_MULTIPLICATIONS_PER_THREAD).max(1) - 1;
        // If a thread cannot be spawned, the existing threads do its work.
        self.workers.extend((self.workers.len()..worker_count).map_while(|_| Worker::spawn()));
        let columns_per_thread = column_count
            .div_ceil(self.workers.len().min(worker_count) + 1)
            .next_multiple_of(BLOCK_COLUMNS);
        let get_worker_ranges =
            || chunk_ranges(columns_per_thread..column_count, columns_per_thread);

        for (worker, column_range) in self.workers.iter_mut().zip(get_worker_ranges()) {
            let mut buffers = std::mem::take(&mut worker.idle_buffers);
            left.values.clone_into(&mut buffers.left);
            bias.get(column_range.clone()).unwrap_or_default().clone_into(&mut buffers.bias);
            let is_left_transposed = left.is_transposed;
            let task =
                ColumnTask { right: right.clone(), column_range, is_left_transposed, buffers };
            worker.tasks.send(task).expect("a matmul worker panicked");
        }

        let caller_range = 0..columns_per_thread.min(column_count);
        let caller_output = StridedOutput { values: output, row_stride: column_count };
        right.multiply(left, &caller_range, bias, caller_output, &mut self.strip);

        for (worker, column_range) in self.workers.iter_mut().zip(get_worker_ranges()) {
            worker.idle_buffers =
                receive_spinning(&worker.results).expect("a matmul worker panicked");
            let partial_rows = worker.idle_buffers.output.chunks_exact(column_range.len());
            for (row, partial_row) in output.chunks_exact_mut(column_count).zip(partial_rows) {
                row[column_range.clone()].copy_from_slice(partial_row);
            }
        }
    }
}
