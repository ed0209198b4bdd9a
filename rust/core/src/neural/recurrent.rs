//! One time step of the LSTM and the GRU, for a batch with one row per sequence.
//!
//! A state row has `hidden_size` values, and a row of `gates` has that many for each gate. On entry
//! to a forward step, `gates` holds the input's contribution to the pre-activations, and
//! `recurrent` holds the previous hidden state's. The forward step leaves the activations in
//! `gates`, and the backward step replaces them by the gradients of the pre-activations.

use fearless_simd::prelude::*;

use crate::math::simd::slices::{load, store, vector_offsets};
use crate::math::simd::{dispatch, level, one_minus, sigmoid, tanh};

/// Splits `row` into `N` slices of equal length.
#[inline(always)]
fn split_gates<const N: usize>(row: &mut [f32]) -> [&mut [f32]; N] {
    let mut gates = row.chunks_exact_mut(row.len() / N);
    std::array::from_fn(|_| gates.next().unwrap_or_default())
}

/// Writes `cells` and `hidden`. The gate order is input, forget, candidate, output (Hochreiter and
/// Schmidhuber 1997; Gers et al. 2000).
pub fn lstm(
    hidden_size: usize,
    gates: &mut [f32],
    recurrent: &[f32],
    previous_cells: &[f32],
    cells: &mut [f32],
    hidden: &mut [f32],
) {
    dispatch!(level(), simd => for (row, gates) in gates.chunks_exact_mut(4 * hidden_size).enumerate() {
        for (gate, recurrent) in gates.iter_mut().zip(&recurrent[4 * row * hidden_size..]) {
            *gate += recurrent;
        }
        let [input_gate, forget_gate, candidate_gate, output_gate] = split_gates(gates);
        let state = row * hidden_size..(row + 1) * hidden_size;
        for offset in vector_offsets(hidden_size) {
            let input = sigmoid(load(simd, input_gate, offset));
            let forget = sigmoid(load(simd, forget_gate, offset));
            let candidate = tanh(load(simd, candidate_gate, offset));
            let output = sigmoid(load(simd, output_gate, offset));
            let previous_cell = load(simd, &previous_cells[state.clone()], offset);
            let cell = forget.mul_add(previous_cell, input * candidate);
            store(input_gate, offset, input);
            store(forget_gate, offset, forget);
            store(candidate_gate, offset, candidate);
            store(output_gate, offset, output);
            store(&mut cells[state.clone()], offset, cell);
            store(&mut hidden[state.clone()], offset, output * tanh(cell));
        }
    });
}

/// On entry, `cell_gradient` is the gradient of `cells` from later steps. It is replaced by the
/// gradient of `previous_cells`.
pub fn lstm_backward(
    hidden_size: usize,
    gates: &mut [f32],
    previous_cells: &[f32],
    cells: &[f32],
    hidden_gradient: &[f32],
    cell_gradient: &mut [f32],
) {
    dispatch!(level(), simd => for (row, gates) in gates.chunks_exact_mut(4 * hidden_size).enumerate() {
        let [input_gate, forget_gate, candidate_gate, output_gate] = split_gates(gates);
        let state = row * hidden_size..(row + 1) * hidden_size;
        for offset in vector_offsets(hidden_size) {
            let input = load(simd, input_gate, offset);
            let forget = load(simd, forget_gate, offset);
            let candidate = load(simd, candidate_gate, offset);
            let output = load(simd, output_gate, offset);
            let cell_tanh = tanh(load(simd, &cells[state.clone()], offset));
            let tanh_gradient = load(simd, &hidden_gradient[state.clone()], offset) * output;
            let later_gradient = load(simd, &cell_gradient[state.clone()], offset);
            let gradient = tanh_gradient.mul_add(one_minus(cell_tanh * cell_tanh), later_gradient);
            let previous_cell = load(simd, &previous_cells[state.clone()], offset);
            store(input_gate, offset, gradient * candidate * input * one_minus(input));
            store(forget_gate, offset, gradient * previous_cell * forget * one_minus(forget));
            store(candidate_gate, offset, gradient * input * one_minus(candidate * candidate));
            store(output_gate, offset, tanh_gradient * cell_tanh * one_minus(output));
            store(&mut cell_gradient[state.clone()], offset, gradient * forget);
        }
    });
}

/// Writes `hidden`. The gate order is reset, update, candidate (Cho et al. 2014). The reset gate
/// scales the candidate's `recurrent` term, which this function only reads.
pub fn gru(
    hidden_size: usize,
    gates: &mut [f32],
    recurrent: &mut [f32],
    previous_hidden: &[f32],
    hidden: &mut [f32],
) {
    let row_size = 3 * hidden_size;
    let rows = gates.chunks_exact_mut(row_size).zip(recurrent.chunks_exact_mut(row_size));
    dispatch!(level(), simd => for (row, (gates, recurrent)) in rows.enumerate() {
        let [reset_gate, update_gate, candidate_gate] = split_gates(gates);
        let [reset_term, update_term, candidate_term] = split_gates(recurrent);
        let state = row * hidden_size..(row + 1) * hidden_size;
        for offset in vector_offsets(hidden_size) {
            let reset = sigmoid(load(simd, reset_gate, offset) + load(simd, reset_term, offset));
            let update = sigmoid(load(simd, update_gate, offset) + load(simd, update_term, offset));
            let candidate = tanh(
                reset.mul_add(load(simd, candidate_term, offset), load(simd, candidate_gate, offset)),
            );
            store(reset_gate, offset, reset);
            store(update_gate, offset, update);
            store(candidate_gate, offset, candidate);
            let previous = load(simd, &previous_hidden[state.clone()], offset);
            store(&mut hidden[state.clone()], offset, update.mul_add(previous - candidate, candidate));
        }
    });
}

/// Replaces `recurrent` by its gradient, and `hidden_gradient` by the part of the gradient of
/// `previous_hidden` that bypasses the recurrent weights.
pub fn gru_backward(
    hidden_size: usize,
    gates: &mut [f32],
    recurrent: &mut [f32],
    previous_hidden: &[f32],
    hidden_gradient: &mut [f32],
) {
    let row_size = 3 * hidden_size;
    let rows = gates.chunks_exact_mut(row_size).zip(recurrent.chunks_exact_mut(row_size));
    dispatch!(level(), simd => for (row, (gates, recurrent)) in rows.enumerate() {
        let [reset_gate, update_gate, candidate_gate] = split_gates(gates);
        let [reset_term, update_term, candidate_term] = split_gates(recurrent);
        let state = row * hidden_size..(row + 1) * hidden_size;
        for offset in vector_offsets(hidden_size) {
            let reset = load(simd, reset_gate, offset);
            let update = load(simd, update_gate, offset);
            let candidate = load(simd, candidate_gate, offset);
            let previous = load(simd, &previous_hidden[state.clone()], offset);
            let upstream = load(simd, &hidden_gradient[state.clone()], offset);
            let candidate_gradient = upstream * one_minus(update) * one_minus(candidate * candidate);
            let reset_gradient =
                candidate_gradient * load(simd, candidate_term, offset) * reset * one_minus(reset);
            let update_gradient = upstream * (previous - candidate) * update * one_minus(update);
            store(reset_gate, offset, reset_gradient);
            store(reset_term, offset, reset_gradient);
            store(update_gate, offset, update_gradient);
            store(update_term, offset, update_gradient);
            store(candidate_gate, offset, candidate_gradient);
            store(candidate_term, offset, candidate_gradient * reset);
            store(&mut hidden_gradient[state.clone()], offset, upstream * update);
        }
    });
}
