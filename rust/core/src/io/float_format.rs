//! Round-trip conversion between 32-bit floats and decimal text.
//!
//! Text model files consist mostly of numbers such as `-1.2345678`. Their digits are converted
//! eight at a time within a `u64` (SWAR). The `zmij` and `fast_float2` crates handle all others.

const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const POWERS_OF_TEN: [f64; 10] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
/// The value of the last digit in billionths, for 7, 8 and 9 decimals.
const LAST_DIGIT_BILLIONTHS: [u64; 3] = [100, 10, 1];

/// A float with precomputed digits. Computing them has a long latency but no branch, so a separate
/// loop over [`format_float`] pipelines well.
#[derive(Clone, Copy)]
pub struct FormattedFloat {
    /// The text. The last byte is its length, or 0 if `zmij` must format the number.
    bytes: [u8; 16],
    pub number: f32,
}

impl FormattedFloat {
    /// Appends the number, which must be finite, in a form that parses to the same float.
    #[inline(always)]
    pub fn write(&self, text: &mut Vec<u8>) {
        if self.bytes[15] == 0 {
            return text
                .extend_from_slice(zmij::Buffer::new().format_finite(self.number).as_bytes());
        }
        text.extend_from_slice(&self.bytes);
        text.truncate(text.len() - 16 + usize::from(self.bytes[15]));
    }
}

#[inline(always)]
pub fn format_float(number: f32) -> FormattedFloat {
    let magnitude = number.abs().min(10.0);
    let is_fast_path = (0.015_625..10.0).contains(&number.abs());
    // The minimum number of decimals whose resolution is finer than the spacing of floats here.
    let decimals = 7 + usize::from(magnitude < 1.0) + usize::from(magnitude < 0.125);
    let billionths = (f64::from(magnitude) * POWERS_OF_TEN[decimals] + 0.5) as i64 as u64
        * LAST_DIGIT_BILLIONTHS[decimals - 7];
    let tenths = billionths / 100_000_000;
    let low_digits = billionths % 100_000_000;
    // Split the eight low digits into groups of four, two and one, in all lanes at once.
    let quads = (low_digits / 10_000) | (low_digits % 10_000) << 32;
    let hundreds = ((quads * 10_486) >> 20) & 0x7f_0000_007f;
    let pairs = hundreds | (quads - 100 * hundreds) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    let digits = tens | (pairs - 10 * tens) << 8;
    let prefix =
        u32::from_le_bytes([b'-', b'0' + (tenths / 10) as u8, b'.', b'0' + (tenths % 10) as u8]);
    // A positive number drops the sign, and every number drops its trailing zeros.
    let skipped_bytes = usize::from(number > 0.0);
    let text = (u128::from(prefix) | u128::from(digits | ASCII_ZEROS) << 32) >> (8 * skipped_bytes);
    let length =
        (12 - skipped_bytes - digits.leading_zeros() as usize / 8) * usize::from(is_fast_path);
    FormattedFloat { bytes: (text | (length as u128) << 120).to_le_bytes(), number }
}

/// Parses the first `length` bytes of `padded`, which has at least 16, to the nearest float.
#[inline(always)]
pub fn parse_float(padded: &[u8], length: usize) -> Option<f32> {
    let sign_length = usize::from(padded.first() == Some(&b'-'));
    if let Some(&[units @ b'0'..=b'9', b'.', tenths @ b'0'..=b'9', ref low_bytes @ ..]) =
        padded[sign_length..].first_chunk::<11>()
        && (3..=11).contains(&length.wrapping_sub(sign_length))
    {
        let digit_mask = u64::MAX.checked_shr(8 * (11 + sign_length - length) as u32).unwrap_or(0);
        let digits = (u64::from_le_bytes(*low_bytes) ^ ASCII_ZEROS) & digit_mask;
        // This holds if every byte is at most 9.
        if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0 {
            let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
            let quads = (pairs * 100 + (pairs >> 16)) & 0xffff_0000_ffff;
            let low_digits = (quads & 0xffff) * 10_000 + (quads >> 32);
            let billionths =
                u64::from((units - b'0') * 10 + (tenths - b'0')) * 100_000_000 + low_digits;
            // Double rounding is harmless: a number with nine decimals cannot be within 2^-53 of
            // the midpoint of two floats.
            let magnitude = (billionths as i64 as f64 / 1e9) as f32;
            return Some(f32::from_bits(magnitude.to_bits() | (sign_length as u32) << 31));
        }
    }
    fast_float2::parse(&padded[..length]).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_to_bits(text: &str) -> Option<u32> {
        parse_float(format!("{text}1234567890123456").as_bytes(), text.len()).map(f32::to_bits)
    }

    #[test]
    fn formatted_floats_round_trip() {
        let near_thresholds = [0.015_625f32, 0.125, 1.0, 8.0, 10.0]
            .into_iter()
            .flat_map(|threshold| threshold.to_bits() - 9..threshold.to_bits() + 9);
        for bits in (0.001f32.to_bits()..200f32.to_bits()).step_by(211).chain(near_thresholds) {
            for number in [f32::from_bits(bits), -f32::from_bits(bits)] {
                let mut text = Vec::new();
                format_float(number).write(&mut text);
                let text = String::from_utf8(text).unwrap();
                assert_eq!(text.parse().map(f32::to_bits), Ok(number.to_bits()), "{text}");
                assert_eq!(parse_to_bits(&text), Some(number.to_bits()), "{text}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn parsing_matches_the_standard_library(text in "-?[0-9]\\.[0-9]{1,9}[0-9e:/x-]{0,3}") {
            prop_assert_eq!(parse_to_bits(&text), text.parse().ok().map(f32::to_bits));
        }
    }
}
