//! Compares both products with their definition, at both panel widths and on several threads.

use proptest::prelude::*;

use super::{
    LeftOperand, MatmulThreadPool, MatrixShape, PackedMatrix, QuantizedMatrix, RightOperand,
};

/// Returns the element at `row` and `column` of a row-major or column-major matrix.
fn get_element(
    values: &[f32],
    shape: MatrixShape,
    is_transposed: bool,
    row: usize,
    column: usize,
) -> f32 {
    let index = if is_transposed {
        column * shape.row_count + row
    } else {
        row * shape.column_count + column
    };
    values[index]
}

fn multiply(left: LeftOperand, right: RightOperand, bias: &[f32], thread_count: usize) -> Vec<f32> {
    let shape = right.shape();
    let mut output = vec![f32::NAN; left.values.len() / shape.row_count * shape.column_count];
    MatmulThreadPool::new(thread_count).multiply(left, &right.into(), bias, &mut output);
    output
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded_cases() })]

    /// The values are small integers, so that every summation order is exact.
    #[test]
    fn float_product_equals_its_definition(
        (row_count, inner_size, column_count) in (0..220usize, 1..900usize, 1..150usize),
        is_transposed in any::<bool>(),
        has_bias in any::<bool>(),
        panel_width in prop::sample::select(&[1usize, 4][..]),
        thread_count in 1..4usize,
    ) {
        let make_values = |count, prime| -> Vec<f32> {
            (0..count).map(|index: usize| (index * index % prime) as f32 - 5.0).collect()
        };
        let left = make_values(row_count * inner_size, 11);
        let right = make_values(inner_size * column_count, 13);
        let bias = make_values(if has_bias { column_count } else { 0 }, 17);
        let shape = MatrixShape { row_count: inner_size, column_count };
        let packed = PackedMatrix::with_panel_width(&right, shape, is_transposed, panel_width);
        let left_operand = LeftOperand { values: &left, is_transposed: false };
        let output = multiply(left_operand, RightOperand::Float(packed), &bias, thread_count);
        for (index, &actual) in output.iter().enumerate() {
            let (row, column) = (index / column_count, index % column_count);
            let terms = (0..inner_size).map(|inner| {
                left[row * inner_size + inner]
                    * get_element(&right, shape, is_transposed, inner, column)
            });
            let expected = terms.sum::<f32>() + bias.get(column).unwrap_or(&0.0);
            prop_assert_eq!(actual as i64, expected as i64);
            prop_assert!(actual.is_finite());
        }
    }

    #[test]
    fn quantized_product_approximates_its_definition(
        (row_count, inner_size, column_count) in (0..120usize, 1..1300usize, 1..150usize),
        is_left_transposed in any::<bool>(),
        is_right_transposed in any::<bool>(),
        panel_width in prop::sample::select(&[1usize, 4][..]),
        thread_count in 1..4usize,
    ) {
        let make_values = |count, prime| -> Vec<f32> {
            let residues = (0..count).map(|index: usize| index * index % prime);
            residues.map(|residue| residue as f32 / prime as f32 - 0.5).collect()
        };
        let left = make_values(row_count * inner_size, 1009);
        let right = make_values(inner_size * column_count, 997);
        let left_shape = MatrixShape { row_count, column_count: inner_size };
        let shape = MatrixShape { row_count: inner_size, column_count };
        let compute_product = |panel_width, thread_count| {
            let left = LeftOperand { values: &left, is_transposed: is_left_transposed };
            let right =
                QuantizedMatrix::with_panel_width(&right, shape, is_right_transposed, panel_width);
            multiply(left, RightOperand::Quantized(right), &vec![0.5; column_count], thread_count)
        };
        let output = compute_product(panel_width, thread_count);
        prop_assert_eq!(&output, &compute_product(1, 1));
        for (index, &actual) in output.iter().enumerate() {
            let (row, column) = (index / column_count, index % column_count);
            let terms = (0..inner_size).map(|inner| {
                get_element(&left, left_shape, is_left_transposed, row, inner)
                    * get_element(&right, shape, is_right_transposed, inner, column)
            });
            let expected = terms.map(f64::from).sum::<f64>() + 0.5;
            prop_assert!((f64::from(actual) - expected).abs() < 6e-5 * (inner_size as f64).sqrt());
        }
    }
}

#[test]
fn quantized_product_does_not_overflow_and_propagates_non_finite_values() {
    let one_outlier: Vec<f32> = (0..256).map(|index| if index == 7 { -1e9 } else { 0.0 }).collect();
    let shape = MatrixShape { row_count: 256, column_count: 1 };
    for is_transposed in [false, true] {
        let compute_squared_norm_plus_half = |values: &[f32]| {
            let right = QuantizedMatrix::with_panel_width(values, shape, is_transposed, 1);
            let left = LeftOperand { values, is_transposed };
            multiply(left, RightOperand::Quantized(right), &[0.5], 1)[0]
        };
        for (values, expected) in [
            (&[-3.0; 256][..], 2304.5),
            (&one_outlier, 1e18),
            (&[0.0; 256], 0.5),
            (&[1e-25; 256], 0.5),
        ] {
            let actual = compute_squared_norm_plus_half(values);
            assert!((actual / expected - 1.0).abs() < 1e-3, "{expected}");
        }
        for non_finite in [f32::NAN, f32::INFINITY] {
            let values = [&[non_finite], &[1.0; 255][..]].concat();
            assert!(!compute_squared_norm_plus_half(&values).is_finite());
        }
    }
}
