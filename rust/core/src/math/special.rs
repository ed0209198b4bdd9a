//! The log-gamma and digamma functions, for models with Dirichlet priors.

pub use libm::lgamma as ln_gamma;

/// Returns the derivative of [`ln_gamma`] at a positive `x`, accurate to ten digits. The recurrence
/// shifts `x` to at least 10, where the asymptotic series applies.
pub fn digamma(mut x: f64) -> f64 {
    let mut shift_correction = 0.0;
    while x < 10.0 {
        shift_correction += x.recip();
        x += 1.0;
    }
    let inverse_square = (x * x).recip();
    x.ln()
        - 0.5 / x
        - inverse_square * (1.0 / 12.0 - inverse_square * (1.0 / 120.0 - inverse_square / 252.0))
        - shift_correction
}

/// Returns exp(digamma(x)), accurate to four digits.
#[inline]
pub fn exp_digamma(x: f32) -> f32 {
    let center = x + 1.5;
    let inverse = center.recip();
    // This is the asymptotic series of exp(digamma(x + 2)). The recurrence then shifts it back.
    let shifted = center + inverse * (1.0 / 24.0 - inverse * inverse * (37.0 / 5760.0));
    shifted * (-(2.0 * x + 1.0) / (x * (x + 1.0))).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digamma_matches_reference_values() {
        let euler = std::f64::consts::EULER_GAMMA;
        for (x, expected) in [
            (1.0, -euler),
            (0.5, -euler - 2.0 * std::f64::consts::LN_2),
            (3.0, 1.5 - euler),
            (0.1, -10.423_754_940_411),
            (100.0, 4.600_161_852_738),
        ] {
            assert!((digamma(x) - expected).abs() < 1e-9, "{x}");
            assert!((f64::from(exp_digamma(x as f32).ln()) - expected).abs() < 3e-4, "{x}");
        }
    }
}
